prefix: merged
first:
  files:
    models/merged_rows.sql: |
      {{ config(materialized='incremental', unique_key='id', full_refresh=false) }}
      select 1 as id, 10 as amount
    models/merged_total.sql: select sum(amount) as total from {{ ref('merged_rows') }}
edit:
  # Our next run puts row 1 right. Row 2 stays, and the reader has to see it.
  foreign_run:
    models/merged_rows.sql: |
      {{ config(materialized='incremental', unique_key='id', full_refresh=false) }}
      select 1 as id, 99 as amount union all select 2, 5
  builds: [merged_rows, merged_total]
