prefix: stamp
sources: [stamp_src]
first:
  sql: create table raw.stamp_src as select 1 as id, 1 as other
  files:
    models/stamp_now.sql: |
      select id, now() as noise from {{ source('raw', 'stamp_src') }} where other > 0
    models/stamp_start.sql: |
      select distinct id, cast('{{ var("loaded") }}' as timestamp) as noise from {{ source('raw', 'stamp_src') }} where other > 0
    models/stamp_view.sql: |
      {{ config(materialized='view') }}
      select 1 as id, timestamp '{{ run_started_at.strftime("%Y-%m-%d %H:%M:%S") }}' as noise
    models/stamp_union.sql: |
      select id, cast(noise as timestamp) as noise from {{ ref('stamp_now') }}
      union all select * from {{ ref('stamp_start') }} union all select * from {{ ref('stamp_view') }}
    models/stamp_dated.sql: |
      select cast(substring('{{ run_started_at }}', 1, 10) as date) > date '2025-01-01' as is_later
    models/stamp_ids.sql: select id from {{ ref('stamp_now') }}
    models/stamp.yml: |
      models: [{name: stamp_union, columns: [{name: noise, data_tests: [not_null]}]}]
load:
  sql: update raw.stamp_src set other = 2
  builds: [stamp_now, stamp_start]
idle:
  # An edited reader is compiled first, and turns out to leave the stamps alone.
  replace:
    models/stamp_ids.sql: [select id, "select id, 2 as more"]
  builds: [stamp_ids]
next_day:
  builds: [stamp_now, stamp_union, not_null_stamp_union_noise]
  may_build: [stamp_start, stamp_ids, stamp_dated]
