prefix: topped
first:
  sql: create table raw.topped_extra as select 2 as id
  files:
    models/topped_up.sql: |
      {{ config(post_hook="insert into {{ this }} select id from raw.topped_extra") }}
      select 1 as id
edit:
  sql: insert into raw.topped_extra values (3)
  builds: [topped_up]
