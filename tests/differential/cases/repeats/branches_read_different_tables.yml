prefix: branch
fallback: true
sources: [branch_archive, branch_live]
first:
  sql: create table raw.branch_archive as select 1 as id; create table raw.branch_live as select 2 as id
  files:
    models/branch_rows.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      -- {{ source('raw', 'branch_archive') }} {{ source('raw', 'branch_live') }}
      select id from {{ source('raw', 'branch_live' if is_incremental() else 'branch_archive') }}
    models/branch_filter.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      select id from (select 1 as id union all select 2) as ids
      {% if not is_incremental() %} where id = 1 {% endif %}
again:
  builds: [branch_rows, branch_filter]
load:
  may_build: [branch_rows, branch_filter]
