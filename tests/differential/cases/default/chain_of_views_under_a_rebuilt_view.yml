# On Postgres, replacing a view drops the views over it.
prefix: chain
first:
  files:
    models/chain_top.sql: "{{ config(materialized='view') }} select 1 as n"
    models/chain_middle.sql: "{{ config(materialized='view') }} select n from {{ ref('chain_top') }}"
    models/chain_bottom.sql: |
      {{ config(materialized='view', tags='left_out_once') }} select n from {{ ref('chain_middle') }}
edit:
  replace:
    models/chain_top.sql: [1 as n, 2 as n]
  builds: [chain_top]
  on_postgres:
    builds: [chain_middle]
    reports_missing: [chain_bottom]
undo:
  on_postgres:
    builds: [chain_bottom]
later:
  replace:
    models/chain_top.sql: [2 as n, 3 as n]
  builds: [chain_top]
  on_postgres:
    builds: [chain_middle, chain_bottom]
