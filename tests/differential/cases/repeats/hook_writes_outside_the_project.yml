prefix: out
fallback: true
sources: [out_src]
first:
  sql: |
    create table raw.out_src as select 1 as id;
    create table export.out_box (id integer);
    create table export.out_copy (id integer)
  files:
    models/out_appends.sql: |
      {{ config(post_hook="insert into export.out_box select * from {{ this }}") }}
      select id from {{ source('raw', 'out_src') }}
    models/out_syncs.sql: |
      {{ config(post_hook="insert into export.out_copy select id from {{ this }} except select id from export.out_copy") }}
      select id from {{ source('raw', 'out_src') }}
again:
  builds: [out_syncs]
load:
  may_build: [out_syncs]
idle:
  sql: delete from export.out_box; delete from export.out_copy
  builds: [out_syncs]
next_day:
  builds: [out_syncs]
every_step:
  builds: [out_appends]
