prefix: grow
fallback: true
sources: [grow_src]
first:
  sql: create table raw.grow_src as select 1 as id, cast(null as integer) as k union all select 2, 1
  files:
    models/grow_plain.sql: |
      {{ config(materialized='incremental') }}
      select id from {{ source('raw', 'grow_src') }}
    models/grow_captured.sql: |
      {{ config(materialized='incremental') }}
      select id, now() as noise from {{ source('raw', 'grow_src') }}
    models/grow_at_watermark.sql: |
      {{ config(materialized='incremental') }}
      select id from {{ source('raw', 'grow_src') }} {% if is_incremental() %} where id >= (select max(id) from {{ this }}) {% endif %}
    models/grow_shifted.sql: |
      {{ config(materialized='incremental') }}
      select id - 1 as id from {{ source('raw', 'grow_src') }} {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    models/grow_null_key.sql: |
      {{ config(materialized='incremental', unique_key='k') }}
      select * from {{ source('raw', 'grow_src') }}
    models/grow_counter.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      select 1 as id, {% if is_incremental() %} (select max(n) + 1 from {{ this }}) {% else %} 0 {% endif %} as n
    snapshots/grow_history.yml: |
      snapshots:
        - name: grow_history
          relation: source('raw', 'grow_src')
          config: {unique_key: k, strategy: check, check_cols: [id]}
every_step:
  builds: [grow_plain, grow_captured, grow_at_watermark, grow_shifted, grow_null_key, grow_counter, grow_history]
