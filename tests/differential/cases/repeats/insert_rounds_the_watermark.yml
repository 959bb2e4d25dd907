prefix: round
sources: [round_src]
first:
  sql: create table raw.round_src as select timestamp '2025-01-01 00:00' as seen
  files:
    models/round_rows.sql: |
      {{ config(materialized='incremental') }}
      select cast(seen as date) as seen from {{ source('raw', 'round_src') }}
      {% if is_incremental() %} where cast(seen as date) > (select max(seen) from {{ this }}) {% endif %}
load:
  sql: insert into raw.round_src values ('2025-01-02 12:00')
  files:
    models/round_rows.sql: |
      {{ config(materialized='incremental') }}
      select seen from {{ source('raw', 'round_src') }} {% if is_incremental() %} where seen > (select max(seen) from {{ this }}) {% endif %}
  builds: [round_rows]
idle:
  builds: [round_rows]
next_day:
  builds: [round_rows]
