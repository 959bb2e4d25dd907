prefix: folded
warehouses: [postgres]
sources: [folded_src]
first:
  sql: |
    create table raw.folded_src as select generate_series(1, 3) as n;
    create function main.folded_step(int, int) returns int language sql as 'select $1 + $2';
    create function main.folded_end(int) returns int language sql as 'select $1';
    create aggregate main.folded_all(int)
      (sfunc = main.folded_step, stype = int, finalfunc = main.folded_end, initcond = 0)
  files:
    models/folded_total.sql: select main.folded_all(n) as n from {{ source('raw', 'folded_src') }}
    models/folded_other.sql: select sum(n) as n from {{ source('raw', 'folded_src') }}
edit:
  sql: |
    create or replace function main.folded_step(int, int) returns int
    language sql as 'select $1 + 2 * $2'
  builds: [folded_total]
undo:
  sql: |
    create or replace aggregate main.folded_all(int)
      (sfunc = main.folded_step, stype = int, finalfunc = main.folded_end, initcond = 100)
  builds: [folded_total]
later:
  sql: create or replace function main.folded_end(int) returns int language sql as 'select -$1'
  builds: [folded_total]
