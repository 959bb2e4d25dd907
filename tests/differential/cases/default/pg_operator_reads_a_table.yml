prefix: rated
warehouses: [postgres]
first:
  sql: |
    create table raw.rated_rates as select 2 as rate;
    create function main.rated_apply(int, int) returns int
      language sql as 'select $1 * $2 * rate from raw.rated_rates';
    create operator public.<-> (function = main.rated_apply, leftarg = int, rightarg = int);
    create view raw.rated_view as select 1 <-> 1 as n
  files:
    models/rated_direct.sql: select 3 <-> 4 as n
    models/rated_spelled_out.sql: select 3 operator(public.<->) 4 as n
    models/rated_through_view.sql: select n from raw.rated_view
    models/rated_other.sql: select 3 * 4 as n
edit:
  sql: update raw.rated_rates set rate = 3
  builds: [rated_direct, rated_spelled_out, rated_through_view]
