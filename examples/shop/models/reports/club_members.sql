select customer_id, cast(dbt_valid_from as date) as member_since
from {{ ref('customer_tiers') }}
where tier = 'club' and dbt_valid_to is null
