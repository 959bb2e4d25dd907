select
    orders.order_id,
    orders.customer_id,
    orders.channel,
    orders.status,
    orders.placed_on,
    cast(coalesce(totals.items, 0) as integer) as items,
    cast(coalesce(totals.gross_amount, 0) as decimal(12, 2)) as gross_amount,
    cast(coalesce(totals.net_amount, 0) as decimal(12, 2)) as net_amount,
    cast(coalesce(payments.paid_amount, 0) as decimal(12, 2)) as paid_amount
from {{ ref('stg_orders') }} as orders
left join {{ ref('int_order_totals') }} as totals on totals.order_id = orders.order_id
left join {{ ref('int_order_payments') }} as payments on payments.order_id = orders.order_id
