select
    order_id,
    carrier,
    shipped_on,
    delivered_on,
    delivered_on - shipped_on as days_in_transit
from {{ source('logistics', 'shipments') }}
