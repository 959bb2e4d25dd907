select
    id as customer_id,
    full_name,
    lower(email) as email,
    country as country_code,
    tier,
    cast(signed_up_at as date) as signed_up_on
from {{ source('webshop', 'customers') }}
