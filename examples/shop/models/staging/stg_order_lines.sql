select
    order_id,
    line_no,
    sku,
    quantity,
    {{ euros('quantity * unit_price_cents * (100 - discount_pct) // 100') }} as gross_amount
from {{ source('webshop', 'order_lines') }}
