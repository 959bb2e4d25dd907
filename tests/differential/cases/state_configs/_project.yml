# A `state:` config or a run hook changes how the whole project is planned, so these cases have a
# project of their own.
settings:
  on-run-start:
    - insert into raw.inbox_src select id from raw.inbox_waiting
    - delete from raw.inbox_waiting
  models:
    +materialized: table
    +state: {lag_tolerance: 0s}

setup: |
  create table raw.inbox_src as select 1 as id;
  create table raw.inbox_waiting (id integer)

# A source with more rows than this isn't scanned, which leaves only its load time to go by.
ods_env:
  ODS__STATE__SCAN_BUDGET_ROWS: "3"

steps:
  - name: first
  - name: again
  - name: load
    through_command: true
    fallback: false
