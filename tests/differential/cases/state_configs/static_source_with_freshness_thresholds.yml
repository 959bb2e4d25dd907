prefix: threshold
sources:
  - name: threshold_src
    config:
      loaded_at_field: loaded_at
      freshness:
        warn_after: {count: 1, period: hour}
        error_after: {count: 1, period: day}
first:
  sql: |
    create table raw.threshold_src as
    select id, timestamp '2025-01-01' as loaded_at from generate_series(1, 5) as ids (id)
  files:
    models/threshold_count.sql: |
      {{ config(state={'lag_tolerance': '1s', 'require_fresh_data_from': 'any'}) }}
      select count(*) as n from {{ source('raw', 'threshold_src') }}
load:
  sql: insert into raw.threshold_src values (6, '2025-01-02')
  builds: [threshold_count]
