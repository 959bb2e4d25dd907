# Each case runs `setup` in an empty database, on Postgres unless it says `duckdb`. Every one of
# `changes` must then move the inputs of each of `queries`, and those of no query in `unrelated`,
# which must have no function among them. With `untracked` or `clock`, that is the queries' input.
aggregate beneath a function and a view:
  setup: |
    create function step(int, int) returns int language sql as 'select $1 + $2';
    create aggregate total(int) (sfunc = step, stype = int, initcond = 0);
    create function outer_total() returns int language sql as 'select total(1)';
    create view v as select outer_total() as n
  queries: [select total(1), select n from v]
  unrelated: [select sum(1)]
  changes:
    - create or replace function step(int, int) returns int language sql as 'select $1 - $2'
    - create or replace aggregate total(int) (sfunc = step, stype = int, initcond = 1)
operator that a keyword stands for:
  setup: |
    create table t as select true as b;
    create function same(int, text) returns bool language sql as 'select b from t';
    create operator = (function = same, leftarg = int, rightarg = text);
    create function wraps() returns bool language plpgsql immutable
      as $$ begin return 1 in ('a'::text); end $$
  queries: ["select nullif(1, 'a'::text)", "select 1=-1", select wraps()]
  unrelated: [select 1 <= 2, "select '='"]
  changes: [update t set b = false]
operator and operator class of a user's type:
  setup: |
    create type pair as (a int, b int);
    create function less(pair, pair) returns bool language sql as 'select $1.a < $2.a';
    create function compare(pair, pair) returns int language sql as 'select $1.a - $2.a';
    create operator < (function = less, leftarg = pair, rightarg = pair);
    create table t (p pair[]); create view v as table t
  queries: [select p from t order by p, select * from v, "select null::pair"]
  unrelated: [select 1 < 2]
  changes:
    - create or replace function less(pair, pair) returns bool language sql as 'select true'
    - >-
      create operator class by_a default for type pair using btree
      as operator 1 <, function 1 compare(pair, pair)
    - create or replace function compare(pair, pair) returns int language sql as 'select 0'
cast between built-in types:
  setup: create function to_day(int) returns date language sql as $$ select date '2026-01-01' $$
  queries: [select 1::date]
  changes:
    - create cast (int as date) with function to_day as implicit
    - create or replace function to_day(int) returns date language sql as 'select null::date'
cast of a table's rows:
  setup: |
    create table t (n int); create table other (n int);
    create function shown(t) returns json language sql as 'select null::json';
    create cast (t as json) with function shown
  queries: [select t::json from t]
  unrelated: [select n::text from other]
  changes:
    - create or replace function shown(t) returns json language sql as 'select to_json(1)'
function called as a field:
  setup: create function twice(int) returns int language sql as 'select $1 * 2'
  queries: [select (1).twice, "select g.twice from generate_series(1, 2) as g"]
  unrelated: [select t.once from (select 1 as once) as t]
  changes:
    - create or replace function twice(int) returns int language sql as 'select $1 + $1'
domain:
  setup: |
    create table t as select 1 as n;
    create function allowed(int) returns bool language sql as 'select $1 > n from t';
    create domain inside as int check (allowed(value));
    create domain datetime as inside
  queries: [select 5::datetime, 'select cast(null as public."datetime"[])', select 5::public.inside]
  changes:
    - update t set n = 9
    - alter domain inside set not null
    - alter domain inside set default 3
    - alter domain inside add check (value < 100)
enum beneath a range and a composite:
  setup: |
    create type mood as enum ('a'); create type moods as range (subtype = mood);
    create type holder as (m moods_multirange[]); create table t (h holder)
  queries: [select null::holder, select null::moods, select h from t]
  changes: [alter type mood rename value 'a' to 'b']
collation:
  setup: create collation own (locale = 'C')
  queries: [select 'a' collate own, select 'a' collate public."own"]
  unrelated: [select 'a' collate "C"]
  changes: [drop collation own; create collation own (locale = 'POSIX')]
text search:
  setup: create function terms() returns tsvector language sql return to_tsvector('a')
  queries: [select terms(), "select ts_lexize('simple', 'a')"]
  unrelated: [select 'english']
  changes:
    - alter text search configuration english drop mapping for asciiword
    - alter text search dictionary simple (stopwords = english)
standard bodies and settings:
  setup: |
    create table t as select 1 as n;
    create function inner_n() returns int language sql return (select n from t);
    create function outer_n() returns int language sql begin atomic return inner_n(); end
  queries: [select outer_n()]
  changes: [update t set n = 2, alter function inner_n set extra_float_digits = 0]
extension's version:
  setup: create extension citext version '1.4'; create table t (c citext)
  queries: [select 'a'::citext, select c from t]
  changes: [alter extension citext update]
stock extensions:
  setup: create table t (n int, s text, armor text)
  queries: []
  unrelated:
    - >-
      select max(n), min(n % 2), replace(t.armor, 'a', 'b') || split_part(s, ',', 1), s::json -> 'a'
      from t where s like 'a' and n in (1, 2) and s <> 'b' group by s, armor order by 1
  changes:
    - create extension citext; create extension hstore; create extension pg_trgm
    - create extension pgcrypto; create extension "uuid-ossp"
threshold of an extension:
  setup: create extension pg_trgm
  queries: [select 'a' % 'b']
  changes: [set pg_trgm.similarity_threshold = 0.9]
what can't be followed:
  setup: |
    create schema s; create table s.t (n int); create table t (n int);
    create function bare() returns int language sql as 'select n from t';
    create function elsewhere() returns int language sql set search_path = s
      as 'select public.bare()';
    create function lies() returns text language plpgsql immutable
      as 'begin return clock_timestamp(); end';
    create function compiled() returns timestamptz language internal stable as 'now';
    create text search dictionary own (template = synonym, synonyms = synonym_sample);
    alter table t enable row level security; create policy p on t using (n > 0);
    create view as_owner as table t; alter view as_owner owner to pg_monitor;
    create function definer() returns int language sql security definer return bare();
    alter function definer owner to pg_monitor
  queries:
    - select elsewhere()
    - select lies()
    - select compiled()
    - select to_tsvector('a')
    - select n from as_owner
    - select definer()
  untracked: true
clock in a function:
  setup: |
    create function moment() returns timestamptz language sql as 'select now()';
    create function since(at timestamptz default now()) returns timestamptz language sql return at;
    create function tokyo_day() returns date language sql set timezone = 'Asia/Tokyo'
      return current_date
  queries: [select moment(), select since(), select tokyo_day()]
  clock: true
macro as a method, with a default:
  duckdb: true
  setup: create schema s; create macro s."add on"(x, y := 1) as x + y; create macro f(x) as x
  queries: ['select s."add on"(1).f()']
  unrelated: [select 1 + 1]
  changes:
    - create or replace macro s."add on"(x, y := 2) as x + y
    - create or replace macro f(x) as -x
    - create or replace macro f(x bigint) as -x
macro that hides an operator:
  duckdb: true
  setup: select 1
  queries: [select 7 // 2]
  changes: ['create macro "//"(a, b) as 1', 'create or replace macro "//"(a, b) as 2']
enum in DuckDB:
  duckdb: true
  setup: create type year as enum ('a')
  queries: [select enum_range(null::year), "select null::struct(y year[])"]
  changes: ["drop type year; create type year as enum ('b')"]
table macro:
  duckdb: true
  setup: create macro rows_of() as table select 1
  queries: [select * from rows_of()]
  untracked: true
