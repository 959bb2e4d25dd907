prefix: late
first:
  files:
    models/late_parent.sql: select 1 as id, now() as noise
    models/late_inlined.sql: "{{ config(materialized='ephemeral') }} select * from {{ ref('late_copy') }}"
    models/late_copy.sql: select * from {{ ref('late_parent') }}
    models/late_reader.sql: select id from {{ ref('late_inlined') }}
load:
  sql: create table raw.late_edit as select now() as noise
  replace:
    models/late_reader.sql: ["}}", "}} where noise >= (select edit.noise from raw.late_edit as edit)"]
  builds: [late_parent, late_copy, late_reader]
idle:
  builds: [late_parent, late_copy, late_reader]
next_day:
  builds: [late_parent, late_copy, late_reader]
