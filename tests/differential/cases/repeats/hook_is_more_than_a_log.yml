prefix: more
warehouses: [duckdb]
first:
  sql: |
    create table raw.more_src as select 1 as id; create table export.more_box (n integer);
    create macro more_count() as (select count(*) from raw.more_src)
  files:
    models/more_calls.sql: "{{ config(post_hook='insert into export.more_box select more_count()') }} select 1 as id"
    models/more_creates.sql: "{{ config(post_hook='create table if not exists export.more_side (id integer)') }} select 1 as id"
again:
  builds: [more_creates]
load:
  sql: drop table export.more_side
  builds: [more_creates]
idle:
  builds: [more_creates]
every_step:
  builds: [more_calls]
