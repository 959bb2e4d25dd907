prefix: branch
first:
  files:
    models/branch_table.sql: select 'ours' as origin
    models/branch_view.sql: "{{ config(materialized='view') }} select 'ours' as origin"
edit:
  foreign_run:
    models/branch_table.sql: select 'hers' as origin
    models/branch_view.sql: "{{ config(materialized='view') }} select 'hers' as origin"
  builds: [branch_table, branch_view]
