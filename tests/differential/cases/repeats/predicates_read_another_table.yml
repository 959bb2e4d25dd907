prefix: pred
fallback: true
sources: [pred_src]
first:
  sql: |
    create table raw.pred_src as select 1 as id;
    create table raw.pred_open as select 1 as open_id
  files:
    models/pred_rows.sql: |
      {{ config(materialized='incremental', unique_key='id', incremental_strategy='delete+insert',
        incremental_predicates=['id in (select open_id from raw.pred_open)']) }}
      select id from {{ source('raw', 'pred_src') }}
again:
  builds: [pred_rows]
idle:
  sql: delete from raw.pred_open
  builds: [pred_rows]
next_day:
  builds: [pred_rows]
