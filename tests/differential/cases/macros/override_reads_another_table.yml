prefix: erase
fallback: true
first:
  sql: create table raw.erase_ids (id integer)
  files:
    macros/create_table_as.sql: |
      {% macro create_table_as(temporary, relation, compiled_code, language='sql') %}
        {% set sql = compiled_code %}
        {% if model.name == 'erase_wrapped' %}
          {% set sql = 'select * from (' ~ sql ~ ') as q where id not in (select id from raw.erase_ids)' %}
        {% elif model.name == 'erase_queried' %}
          {% set n = run_query('select count(*) from raw.erase_ids')[0][0] %}
          {% set sql = 'select * from (' ~ sql ~ ') as q where id > ' ~ n %}
        {% elif model.name == 'erase_by_column' %}
          {% set sql = sql ~ ' where id <> 0' %}
        {% endif %}
        {{ return(dbt.create_table_as(temporary, relation, sql, language, **kwargs)) }}
      {% endmacro %}
    macros/get_create_view_as_sql.sql: |
      {% macro get_create_view_as_sql(relation, sql) %}
        {{ return(dbt.get_create_view_as_sql(relation, sql ~ ' except select id from raw.erase_ids')) }}
      {% endmacro %}
    models/erase_wrapped.sql: select 1 as id
    models/erase_queried.sql: select 1 as id
    models/erase_by_column.sql: select * from (select 1 as id, 1 as n) as one
    models/erase_counted.sql: select count(*) as n from {{ ref('erase_by_column') }}
    models/erase_untouched.sql: select 1 as id
    models/erase_view.sql: "{{ config(materialized='view', tags=['left_out_once']) }} select 1 as id"
    models/erase_view_reader.sql: select id from {{ ref('erase_view') }}
again:
  builds: [erase_wrapped, erase_queried, erase_view]
  may_build: [erase_view_reader, erase_untouched, erase_by_column, erase_counted]
load:
  sql: insert into raw.erase_ids values (1)
  replace:
    models/erase_by_column.sql: [1 as id, 0 as id]
  builds: [erase_wrapped, erase_queried, erase_by_column, erase_counted, erase_view_reader]
  may_build: [erase_untouched]
