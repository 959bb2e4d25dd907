prefix: custom
first:
  sql: create table raw.custom_log (id integer)
  files:
    macros/custom_append.sql: |
      {% materialization custom_append, default %}
        {% call statement('main') %} insert into raw.custom_log {{ sql }} {% endcall %}
        {% do adapter.commit() %}
        {{ return({'relations': []}) }}
      {% endmaterialization %}
    models/custom_entry.sql: "{{ config(materialized='custom_append') }} select 1 as id"
    models/custom_count.sql: |
      -- depends_on: {{ ref('custom_entry') }}
      select count(*) as n from raw.custom_log
every_step:
  builds: [custom_entry, custom_count]
