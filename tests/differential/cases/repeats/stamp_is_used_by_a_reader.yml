prefix: used
fallback: true
first:
  files:
    models/used_now.sql: select 1 as id, now() as noise
    models/used_filter.sql: select id from {{ ref('used_now') }} where noise > timestamp '2025-01-01'
    models/used_ids.sql: select id from {{ ref('used_now') }}
    models/used_start.sql: "{{ config(materialized='view') }} select 1 as id, cast('{{ run_started_at }}' as timestamp) as noise"
    models/used_copy.sql: select * from {{ ref('used_start') }}
    tests/used_is_recent.sql: select id from {{ ref('used_copy') }} where noise < timestamp '2025-01-01'
    models/used_captured.sql: select 1 as id, now() as noise
    models/used_history.sql: "{{ config(materialized='incremental') }} select * from {{ ref('used_captured') }}"
    models/used_asked.sql: select now() as noise
    models/used_by_jinja.sql: |
      {% set table = ref('used_asked') %}
      select {{ run_query('select count(noise) from ' ~ table)[0][0] if execute }} as n
every_step:
  builds: [used_now, used_filter, used_start, used_copy, used_is_recent, used_captured, used_history, used_asked]
  may_build: [used_by_jinja]
next_day:
  may_build: [used_ids]
