prefix: tardy
sources:
  - name: tardy_src
    config:
      loaded_at_field: loaded_at
      freshness: {filter: "loaded_at >= timestamp '2025-01-01'"}
      meta: {ods: {append_only: true}}
first:
  sql: |
    create table raw.tardy_src as
    select id, timestamp '2025-01-01' as loaded_at from generate_series(1, 5) as ids (id)
  files:
    models/tardy_count.sql: select count(*) as n from {{ source('raw', 'tardy_src') }}
load:
  sql: insert into raw.tardy_src values (6, '2024-01-01')
  builds: [tardy_count]
