prefix: unseen
warehouses: [duckdb]
first:
  sql: create table raw.unseen_mark (noise timestamptz)
  files:
    models/unseen_row.sql: select s as noise from (select 1 as id, now() as t) s
    models/unseen_parent.sql: select 1 as id, now() as noise
    models/unseen_reader.sql: |
      select id from {{ ref('unseen_parent') }}
      {% if execute and run_query('select count(*) from raw.unseen_mark')[0][0] > 0 %}
      where noise > (select max(mark.noise) from raw.unseen_mark as mark) {% endif %}
load:
  sql: insert into raw.unseen_mark values (now())
  builds: [unseen_parent, unseen_reader]
idle:
  builds: [unseen_parent, unseen_reader]
next_day:
  builds: [unseen_parent, unseen_reader]
every_step:
  builds: [unseen_row]
