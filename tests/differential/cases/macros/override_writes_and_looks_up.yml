prefix: side
first:
  sql: create table raw.side_shape (a integer); create table main.side_runs (n integer); create table main.side_queue (n integer)
  files:
    macros/persist_docs.sql: |
      {% macro persist_docs(relation, model) %}
        {% if model.name == 'side_writes' %}
          {% do run_query('insert into main.side_runs select count(*) from ' ~ relation) %}
        {% elif model.name == 'side_looks_up' %}
          {% set shape = api.Relation.create(relation.database, 'raw', 'side_shape') %}
          {% do run_query('update ' ~ relation ~ ' set n = ' ~ adapter.get_columns_in_relation(shape) | length) %}
        {% elif model.name == 'side_empties' %}
          {% do adapter.truncate_relation(api.Relation.create(relation.database, 'main', 'side_queue', type='table')) %}
        {% elif model.name == 'side_timed' %}
          {% do in_one_year_only(relation) %}
        {% endif %}
      {% endmacro %}
      {% macro in_one_year_only(relation) %}
        {% if run_started_at.year == 2000 %} {% do run_query('delete from ' ~ relation) %} {% endif %}
      {% endmacro %}
    models/side_empties.sql: select 1 as n
    models/side_timed.sql: select 1 as n
    models/side_writes.sql: select 1 as n
    models/side_looks_up.sql: select 0 as n
again:
  builds: [side_looks_up, side_empties]
idle:
  may_build: [side_empties]
load:
  sql: alter table raw.side_shape add column b integer; insert into main.side_queue values (1)
  builds: [side_looks_up, side_empties]
every_step:
  builds: [side_writes, side_timed]
