# On Postgres this rewrites no row, and leaves the column's name and type as they were.
prefix: readded
sources: [readded_src]
first:
  sql: create table raw.readded_src as select 1 as id, 1 as n
  files:
    models/readded_copy.sql: select id, n from {{ source('raw', 'readded_src') }}
edit:
  sql: |
    alter table raw.readded_src drop column n;
    alter table raw.readded_src add column n integer default 7
  builds: [readded_copy]
