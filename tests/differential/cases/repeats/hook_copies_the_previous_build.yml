prefix: prev
sources: [prev_src]
first:
  sql: create table raw.prev_src as select 1 as id; create table main.prev_rows as select 1 as id; create table export.prev_seen (id integer)
  files:
    models/prev_rows.sql: |
      {{ config(pre_hook="insert into export.prev_seen select id from {{ this }} except select id from export.prev_seen") }}
      select id from {{ source('raw', 'prev_src') }}
again:
  builds: [prev_rows]
load:
  sql: update raw.prev_src set id = 2
  builds: [prev_rows]
idle:
  builds: [prev_rows]
next_day:
  builds: [prev_rows]
