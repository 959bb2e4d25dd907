prefix: large
first:
  files:
    models/large_rows.sql: select id from generate_series(1, 5) as ids (id)
    models/large_total.sql: select sum(id) as total from {{ ref('large_rows') }}
    models/large_declared.sql: |
      {{ config(meta={'ods': {'only_ods_writes': true}}) }} select id from generate_series(1, 5) as ids (id)
    models/large_declared_total.sql: select sum(id) as total from {{ ref('large_declared') }}
again:
  sql: update main.large_rows set id = 0
every_step:
  builds: [large_rows, large_total]
