prefix: checked
sources:
  - name: checked_src
    columns:
      - name: id
        data_tests:
          - not_null: {name: checked_has_ids}
first:
  sql: create table raw.checked_src as select 1 as id
  files:
    models/checked_reader.sql: select id from {{ source('raw', 'checked_src') }}
edit:
  sql: insert into raw.checked_src values (null)
  fails: [checked_has_ids]
  skips: [checked_reader]
undo:
  sql: update raw.checked_src set id = 2 where id is null
  builds: [checked_has_ids, checked_reader]
