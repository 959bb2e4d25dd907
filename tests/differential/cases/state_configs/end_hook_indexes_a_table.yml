prefix: ended
first:
  files:
    models/ended_rows.sql: select 1 as id
load:
  sql: create index ended_by_hand on main.ended_rows ((id + 1))
  builds: [ended_rows]
