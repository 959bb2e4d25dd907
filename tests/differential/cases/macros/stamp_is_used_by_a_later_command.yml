# The reader is edited, and left out of the next build.
prefix: split
first:
  files:
    models/split_parent.sql: select 1 as id, now() as noise
    models/split_reader.sql: "{{ config(tags=['left_out_once']) }} select id from {{ ref('split_parent') }} as p"
load:
  replace:
    models/split_reader.sql: ["as p", "as p where noise > timestamptz '2025-01-01'"]
  builds: [split_parent]
