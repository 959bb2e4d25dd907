select
    sku,
    title,
    category,
    list_price,
    unit_cost,
    case when list_price >= 50 then 'premium' else 'everyday' end as price_band
from {{ ref('stg_products') }}
