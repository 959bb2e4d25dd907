prefix: after
sources:
  - name: after_src
    config:
      loaded_at_field: loaded_at
first:
  sql: |
    create table raw.after_src as
    select id, timestamp '2025-01-01' as loaded_at from generate_series(1, 5) as ids (id)
  files:
    models/after_count.sql: |
      {{ config(state={}, freshness={'build_after': {'count': 0, 'period': 'minute', 'updates_on': 'all'}}) }}
      select count(*) as n from {{ source('raw', 'after_src') }}
load:
  sql: insert into raw.after_src values (6, '2025-01-02')
  builds: [after_count]
