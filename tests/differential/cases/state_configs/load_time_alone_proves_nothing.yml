prefix: alone
sources:
  - {name: alone_src, config: {loaded_at_field: loaded_at}}
  - {name: alone_src_view, config: {loaded_at_field: loaded_at}}
first:
  sql: |
    create table raw.alone_src as
    select id, 1 as n, timestamp '2025-01-01' as loaded_at from generate_series(1, 5) as ids (id);
    create view raw.alone_src_view as select * from raw.alone_src where id = 1
  files:
    models/alone_total.sql: select sum(n) as n from {{ source('raw', 'alone_src') }}
    models/alone_one.sql: select n from {{ source('raw', 'alone_src_view') }}
    tests/alone_has_values.sql: select * from {{ source('raw', 'alone_src_view') }} where id is null
again:
  sql: update raw.alone_src set n = 2 where id = 1
every_step:
  builds: [alone_total, alone_one, alone_has_values]
