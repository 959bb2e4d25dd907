prefix: typo
first:
  sql: create table raw.typo_src (id integer, n integer, name text, ts timestamp); insert into raw.typo_src values (1, 1, 'A', '2025-01-01'), (2, 2, 'B', '2025-01-02')
  files:
    models/typo_key.sql: |
      {{ config(materialized='incremental', unique_key='idd') }} select id, n from raw.typo_src
      {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    models/typo_ambiguous.sql: |
      {{ config(materialized='incremental') }} select a.id, b.n from raw.typo_src a join raw.typo_src b on a.id = b.id
      {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    models/typo_hook.sql: |
      {{ config(materialized='incremental', post_hook='alter table {{ this }} add primary key (id)') }}
      select id, n from raw.typo_src {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
again:
  fails: [typo_key, typo_ambiguous, typo_hook]
load:
  files: {models/typo_key.sql: null, models/typo_ambiguous.sql: null, models/typo_hook.sql: null}
