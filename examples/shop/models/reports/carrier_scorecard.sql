select
    carrier,
    count(*) as parcels,
    count(*) filter (where is_late) as late_parcels,
    round(avg(days_in_transit), 1) as average_days
from {{ ref('deliveries') }}
group by carrier
