select
    id as order_id,
    customer_id,
    channel,
    status,
    cast(placed_at as date) as placed_on
from {{ source('webshop', 'orders') }}
