prefix: older
warehouses: [duckdb]
sources: [older_src]
first:
  sql: create table raw.older_src (id integer, n integer, name text, ts timestamp); insert into raw.older_src values (1, 1, 'A', '2025-01-01'), (2, 2, 'B', '2025-01-02')
  files:
    models/older_merged.sql: |
      {{ config(materialized='incremental', unique_key='id', incremental_strategy='merge') }}
      select id, n, ts from {{ source('raw', 'older_src') }}
      {% if is_incremental() %} where ts > (select max(ts) from {{ this }}) {% endif %} order by ts desc
load:
  sql: insert into raw.older_src values (1, 10, 'x', '2025-02-01'), (1, 20, 'x', '2025-02-02')
  builds: [older_merged]
idle:
  builds: [older_merged]
