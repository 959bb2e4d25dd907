select
    order_id,
    sum(quantity) as items,
    sum(gross_amount) as gross_amount,
    sum(net_amount) as net_amount
from {{ ref('int_lines_with_vat') }}
group by order_id
