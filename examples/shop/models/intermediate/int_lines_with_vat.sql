{{ config(materialized='ephemeral') }}

select
    lines.order_id,
    lines.line_no,
    lines.sku,
    lines.quantity,
    lines.gross_amount,
    cast(lines.gross_amount * 100 / (100 + countries.vat_pct) as decimal(12, 2)) as net_amount
from {{ ref('stg_order_lines') }} as lines
join {{ ref('stg_orders') }} as orders on orders.order_id = lines.order_id
join {{ ref('stg_customers') }} as customers on customers.customer_id = orders.customer_id
join {{ ref('countries') }} as countries on countries.country_code = customers.country_code
where orders.status != 'cancelled'
