prefix: query
sources:
  - name: query_src
    config:
      loaded_at_query: select max(loaded_at) from {{ this }}
first:
  sql: |
    create table raw.query_src as
    select id, timestamp '2025-01-01' as loaded_at from generate_series(1, 5) as ids (id)
  files:
    models/query_count.sql: |
      {{ config(state={'lag_tolerance': '0s', 'require_fresh_data_from': 'all'}) }}
      select count(*) as n from {{ source('raw', 'query_src') }}
load:
  sql: insert into raw.query_src values (6, '2025-01-02')
  builds: [query_count]
