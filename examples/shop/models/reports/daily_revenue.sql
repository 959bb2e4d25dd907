select
    placed_on,
    channel,
    count(*) as order_count,
    sum(net_amount) as revenue
from {{ ref('orders') }}
where status != 'cancelled'
group by placed_on, channel
