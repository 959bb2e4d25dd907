prefix: own
fallback: true
sources: [own_src]
first:
  sql: create table raw.own_src as select 1 as id, 'placed' as status
  files:
    models/own_patient.sql: |
      {{ config(freshness={'build_after': {'count': 1, 'period': 'day'}}) }} select 1 as id
    models/own_hooks.sql: |
      {{ config(state={'execute_hooks_on_any_reuse': true}) }}
      select *, current_date as today from {{ source('raw', 'own_src') }}
    models/own_plain.sql: select *, current_date as today from {{ source('raw', 'own_src') }}
    snapshots/own_history.yml: |
      snapshots:
        - name: own_history
          relation: source('raw', 'own_src')
          config: {unique_key: id, strategy: check, check_cols: [status]}
again:
  may_build: [own_history]
load:
  sql: update raw.own_src set status = 'shipped'
  builds: [own_hooks, own_plain, own_history]
next_day:
  builds: [own_hooks, own_plain]
