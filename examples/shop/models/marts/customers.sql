with spending as (
    select
        customer_id,
        count(*) as order_count,
        max(placed_on) as last_order_on,
        sum(net_amount) as lifetime_value
    from {{ ref('orders') }}
    where status != 'cancelled'
    group by customer_id
)

select
    customers.customer_id,
    customers.full_name,
    customers.email,
    customers.tier,
    customers.signed_up_on,
    countries.country,
    countries.region,
    coalesce(spending.order_count, 0) as order_count,
    spending.last_order_on,
    coalesce(spending.lifetime_value, 0) as lifetime_value
from {{ ref('stg_customers') }} as customers
join {{ ref('countries') }} as countries on countries.country_code = customers.country_code
left join spending on spending.customer_id = customers.customer_id
