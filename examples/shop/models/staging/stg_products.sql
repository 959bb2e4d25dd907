select
    sku,
    title,
    category,
    {{ euros('price_cents') }} as list_price,
    {{ euros('cost_cents') }} as unit_cost
from {{ source('webshop', 'products') }}
