select
    products.category,
    products.price_band,
    sum(lines.net_amount) as revenue,
    sum(lines.margin) as margin,
    count(lines.return_reason) as returned_lines
from {{ ref('order_lines') }} as lines
join {{ ref('products') }} as products on products.sku = lines.sku
group by products.category, products.price_band
