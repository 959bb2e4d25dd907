prefix: frozen
warehouses: [postgres]
first:
  sql: create table raw.frozen_src (id integer, noise timestamptz)
  files:
    models/frozen_day.sql: "{{ config(materialized='view') }} select date 'today' as day"
    models/frozen_copy.sql: select * from {{ ref('frozen_day') }}
    models/frozen_past.sql: "{{ config(materialized='view') }} select id from raw.frozen_src where noise < 'now'"
load:
  sql: insert into raw.frozen_src values (1, now())
next_day:
  builds: [frozen_day, frozen_copy]
every_step:
  builds: [frozen_past]
