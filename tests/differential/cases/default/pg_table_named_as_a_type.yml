prefix: rowtype
warehouses: [postgres]
first:
  sql: create table raw.rowtype_shape (a integer)
  files:
    models/rowtype_filled.sql: |
      select cast(to_json(json_populate_record(null::raw.rowtype_shape, '{"a": 1, "b": 2}')) as text) as doc
edit:
  sql: alter table raw.rowtype_shape add column b integer
  builds: [rowtype_filled]
