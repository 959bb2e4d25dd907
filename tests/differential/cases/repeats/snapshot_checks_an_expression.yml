prefix: lowered
first:
  sql: create table raw.lowered_src (id integer, n integer, name text, ts timestamp); insert into raw.lowered_src values (1, 1, 'A', '2025-01-01'), (2, 2, 'B', '2025-01-02')
  files:
    snapshots/lowered_names.sql: |
      {% snapshot lowered_names %}{{ config(unique_key='id', strategy='check', check_cols=['lower(name)']) }}
      select id, name from raw.lowered_src {% endsnapshot %}
every_step:
  builds: [lowered_names]
