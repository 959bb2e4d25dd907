prefix: unknown
sources: [unknown_src]
first:
  sql: create table raw.unknown_src as select id from generate_series(1, 5) as ids (id)
  files:
    models/unknown_total.sql: select sum(id) as total from {{ source('raw', 'unknown_src') }}
again:
  sql: update raw.unknown_src set id = id + 1
every_step:
  builds: [unknown_total]
