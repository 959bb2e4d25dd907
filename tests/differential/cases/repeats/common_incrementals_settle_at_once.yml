prefix: common
sources: [common_src]
first:
  sql: |
    create table raw.common_src (id integer, day date, n integer);
    insert into raw.common_src values (1, '2025-01-01', 1), (2, '2025-01-02', 2), (3, '2025-01-02', 3)
  files:
    models/common_append.sql: |
      {{ config(materialized='incremental') }}
      with staged as (select * from {{ source('raw', 'common_src') }} {% if is_incremental() %} where id > (select coalesce(max(id), 0) from {{ this }}) {% endif %})
      select id, n * 2 as twice, now() as noise from staged
    models/common_merge.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      select id, n, now() as noise from {{ source('raw', 'common_src') }}
    models/common_lookback.sql: |
      {{ config(materialized='incremental', unique_key='id') }}
      select * from {{ source('raw', 'common_src') }} where n > 0
      {% if is_incremental() %} and day >= (select max(day) - interval '3 days' from {{ this }}) {% endif %}
    models/common_by_day.sql: |
      {{ config(materialized='incremental', unique_key='day', incremental_strategy='delete+insert') }}
      select day, sum(n) as n from {{ source('raw', 'common_src') }}
      {% if is_incremental() %} where day >= (select max(day) from {{ this }}) {% endif %}
      group by 1
    models/common_recent.sql: |
      {{ config(materialized='incremental', unique_key=['id', 'day']) }}
      select * from {{ source('raw', 'common_src') }} {% if is_incremental() %} where day >= current_date - 3 {% endif %}
    snapshots/common_history.yml: |
      snapshots:
        - name: common_history
          relation: source('raw', 'common_src')
          config: {unique_key: id, strategy: check, check_cols: all}
load:
  sql: insert into raw.common_src values (4, '2025-01-03', 4); update raw.common_src set n = 5 where id = 2
  builds: [common_append, common_merge, common_lookback, common_by_day, common_recent, common_history]
next_day:
  builds: [common_append, common_merge, common_recent]
