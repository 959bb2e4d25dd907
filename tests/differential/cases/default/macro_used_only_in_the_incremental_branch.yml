prefix: recent
fallback: true
sources: [recent_src]
first:
  sql: create table raw.recent_src as select 1 as id union all select 2
  files:
    macros/recent_only.sql: "{% macro recent_only() %} id > 100 {% endmacro %}"
    models/recent_rows.sql: |
      {{ config(materialized='incremental', unique_key='id', full_refresh=false) }}
      select id, {{ is_incremental() }} as was_merged from {{ source('raw', 'recent_src') }}
      {% if is_incremental() %} where {{ recent_only() }} {% endif %}
edit:
  # Its branches differ, so a second run has to be seen.
  builds: [recent_rows]
undo:
  replace:
    macros/recent_only.sql: [id > 100, id > 1]
  builds: [recent_rows]
refresh:
  may_build: [recent_rows]
