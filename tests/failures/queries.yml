# Statements that fail on DuckDB and PostgreSQL, by the symptom that their errors must get.
# `{duckdb: …}` and `{postgres: …}` fail only there.
missing_column:
  - select * from people join orders using (nme)
  - with s as (select 1 as a) select s.b from s
  - update orders set nme = 1
  - insert into orders (nme) values (1)
  - duckdb: select * exclude (nme) from people
missing_type: [select 1::nosuchtype]
missing_alias: [select q.id from people p]
duplicate_name:
  - select * from people, people
  - with a as (select 1), a as (select 2) select 1
  - postgres: create table twice as select * from people join orders on true
column_count:
  - select id from people union all select id, born from people
  - insert into orders values (1, 2, 3)
  - insert into orders (id, total) values (1)
  - select * from people where id in (select id, total from orders)
misplaced_function:
  - select * from people where count(*) > 1
  - select * from people where row_number() over () = 1
  - select count(*) from people group by 1
  - select sum(count(*)) from people
has_dependents:
  - duckdb: create index by_id on orders (id); alter table orders rename to old_orders
  - postgres: drop table orders
  - postgres: alter table orders alter column total type text
name_taken: [create table people (id int), drop view people]
syntax:
  - select 'abc
type_mismatch:
  - select coalesce(born, id) from people
  - select born::int from people
  - select id from people union all select born from people
  - select -'1'
  - postgres: select * from people where id
bad_value:
  - select '2020-13-45'::date
  - duckdb: select strptime('x', '%Y')
  - postgres: select to_date('x', 'YYYY')
missing_file:
  - duckdb: attach 'no/such/folder.duckdb'
