select order_id, gross_amount, paid_amount
from {{ ref('orders') }}
where status != 'cancelled' and paid_amount != gross_amount
