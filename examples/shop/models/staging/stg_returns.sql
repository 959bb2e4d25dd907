select order_id, line_no, reason, returned_on
from {{ source('logistics', 'returns') }}
