prefix: side
first:
  sql: create table raw.side_shape (a integer); create table main.side_runs (n integer)
  files:
    macros/persist_docs.sql: |
      {% macro persist_docs(relation, model) %}
        {% if model.name == 'side_writes' %}
          {% do run_query('insert into main.side_runs select count(*) from ' ~ relation) %}
        {% elif model.name == 'side_looks_up' %}
          {% set shape = api.Relation.create(relation.database, 'raw', 'side_shape') %}
          {% do run_query('update ' ~ relation ~ ' set n = ' ~ adapter.get_columns_in_relation(shape) | length) %}
        {% endif %}
      {% endmacro %}
    models/side_writes.sql: select 1 as n
    models/side_looks_up.sql: select 0 as n
again:
  builds: [side_looks_up]
load:
  sql: alter table raw.side_shape add column b integer
  builds: [side_looks_up]
every_step:
  builds: [side_writes]
