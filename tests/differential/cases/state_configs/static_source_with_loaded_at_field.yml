prefix: field
sources:
  - name: field_src
    config:
      loaded_at_field: loaded_at
      meta: {ods: {append_only: true}}
first:
  sql: |
    create table raw.field_src as
    select id, timestamp '2025-01-01' as loaded_at from generate_series(1, 5) as ids (id)
  files:
    models/field_count.sql: |
      select count(*) as n from {{ source('raw', 'field_src') }}
load:
  sql: insert into raw.field_src values (6, '2025-01-02')
  builds: [field_count]
