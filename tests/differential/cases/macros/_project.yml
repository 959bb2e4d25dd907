# A project's macros take part in every materialization, so these cases have a project of their own.
settings:
  models:
    +materialized: table
  on-run-end: ["{{ at_the_end() }}"]

steps:
  - name: first
  - name: again
  - name: idle
    fallback: false
  - name: load
    exclude: [tag:left_out_once]
