select
    lines.order_id,
    lines.line_no,
    lines.sku,
    lines.quantity,
    lines.net_amount,
    lines.net_amount - lines.quantity * products.unit_cost as margin,
    returns.reason as return_reason
from {{ ref('int_lines_with_vat') }} as lines
join {{ ref('stg_products') }} as products on products.sku = lines.sku
left join {{ ref('stg_returns') }} as returns
    on returns.order_id = lines.order_id and returns.line_no = lines.line_no
