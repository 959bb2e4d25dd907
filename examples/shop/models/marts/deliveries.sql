select
    order_id,
    carrier,
    delivered_on,
    days_in_transit,
    days_in_transit > {{ var('promised_delivery_days') }} as is_late
from {{ ref('stg_shipments') }}
where delivered_on is not null
