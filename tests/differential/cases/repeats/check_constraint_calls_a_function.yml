prefix: checked
warehouses: [postgres]
first:
  sql: create function raw.checked_ok(int) returns bool language sql as 'select true'
  files:
    models/checked_ids.sql: select 1 as id
    models/checked_ids.yml: |
      models:
        - name: checked_ids
          config: {contract: {enforced: true}}
          columns: [{name: id, data_type: integer, constraints: [{type: check, expression: raw.checked_ok(id)}]}]
next_day:
  sql: create or replace function raw.checked_ok(int) returns bool language sql as 'select $1 > 1'
  fails: [checked_ids]
