select order_id, sum(amount) as paid_amount
from {{ ref('payments') }}
group by order_id
