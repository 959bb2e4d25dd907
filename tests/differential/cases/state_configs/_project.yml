# A run hook or a scan budget changes how the whole project is planned, so these cases have a
# project of their own.
settings:
  on-run-start:
    - insert into raw.inbox_src select id from raw.inbox_waiting
    - delete from raw.inbox_waiting
  on-run-end:
    - >-
      {% if 'model.demo.ended_rows' in graph.get('nodes', {}) %}
      create index if not exists ended_ix on main.ended_rows (id) {% endif %}
  models:
    +materialized: table
    +state: {lag_tolerance: 0s}

setup: |
  create table raw.inbox_src as select 1 as id;
  create table raw.inbox_waiting (id integer)

# A table with more rows than this isn't scanned, which leaves only declarations to go by.
ods_env:
  ODS__STATE__SCAN_BUDGET_ROWS: "3"
  ODS__STATE__APPEND_ONLY_SOURCES: '["raw.after_*", "raw.threshold_src", "RAW.query_src"]'

steps:
  - name: first
  - name: again
  - name: load
    through_command: true
    fallback: false
