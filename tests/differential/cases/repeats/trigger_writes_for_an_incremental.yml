prefix: trig
warehouses: [postgres]
first:
  sql: create table export.trig_calls (id integer)
  files:
    models/trig_rows.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      select 1 as id
again:
  sql: |
    create function export.trig_note() returns trigger language plpgsql
      as 'begin insert into export.trig_calls values (new.id); return new; end';
    create trigger noting after insert on main.trig_rows for each row execute function export.trig_note()
every_step:
  builds: [trig_rows]
