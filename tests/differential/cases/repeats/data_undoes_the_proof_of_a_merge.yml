prefix: undone
sources: [undone_src, undone_twins]
first:
  sql: |
    create table raw.undone_src as select 1 as id, 1 as seq, 0 as n union all select 2, 9, 0;
    create table raw.undone_twins as select 1 as id, 1 as seq union all select 1, 2
  files:
    models/undone_falls.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      select id, case when n = 1 then 1 else seq end as seq, n from {{ source('raw', 'undone_src') }}
      {% if is_incremental() %} where seq >= (select max(seq) from {{ this }}) {% endif %}
    models/undone_repeats.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      select * from {{ source('raw', 'undone_twins') }} {% if is_incremental() %} where seq >= (select max(seq) from {{ this }}) {% endif %}
again:
  builds: [undone_repeats]
load:
  sql: update raw.undone_src set n = 1
  builds: [undone_falls]
idle:
  builds: [undone_falls]
