select
    cast(date_trunc('week', signed_up_on) as date) as signup_week,
    region,
    count(*) as customer_count,
    count(*) filter (where order_count > 1) as repeat_customers,
    sum(lifetime_value) as lifetime_value
from {{ ref('customers') }}
group by signup_week, region
