{% snapshot customer_tiers %}
{{ config(unique_key='customer_id', strategy='timestamp', updated_at='updated_at') }}

select id as customer_id, tier, updated_at
from {{ source('webshop', 'customers') }}

{% endsnapshot %}
