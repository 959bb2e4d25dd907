prefix: step
fallback: true
sources: [step_src]
first:
  sql: create table raw.step_src as select id from generate_series(1, 6) as ids (id)
  files:
    models/step_limit.sql: |
      {{ config(materialized='incremental') }}
      select id from {{ source('raw', 'step_src') }} {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %} order by id limit 2
    models/step_bound.sql: |
      {{ config(materialized='incremental') }}
      select id from {{ source('raw', 'step_src') }} where
      {% if is_incremental() %} id > (select max(id) from {{ this }}) and id <= (select max(id) + 2 from {{ this }})
      {% else %} id <= 2 {% endif %}
    models/step_ranked.sql: |
      {{ config(materialized='incremental') }}
      select id from (select id, row_number() over (order by id) as place from {{ source('raw', 'step_src') }}
      {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}) as ranked where place <= 2
    models/step_total.sql: select sum(id) as total from {{ ref('step_limit') }}
again:
  builds: [step_limit, step_bound, step_ranked, step_total]
load:
  builds: [step_limit, step_bound, step_ranked, step_total]
idle:
  builds: [step_limit, step_bound, step_ranked]
