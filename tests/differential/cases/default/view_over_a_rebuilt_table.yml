prefix: bound
sources: [bound_src]
first:
  sql: create table raw.bound_src as select 1 as id
  files:
    models/bound_table.sql: select * from {{ source('raw', 'bound_src') }}
    models/bound_view.sql: "{{ config(materialized='view') }} select * from {{ ref('bound_table') }}"
edit:
  sql: insert into raw.bound_src values (2)
  builds: [bound_table]
  on_postgres:
    builds: [bound_view]
undo:
  sql: alter table raw.bound_src add column note text
  builds: [bound_table, bound_view]
