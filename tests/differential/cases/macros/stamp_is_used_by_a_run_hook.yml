prefix: ending
first:
  files:
    macros/at_the_end.sql: |
      {% macro at_the_end() %} select count(*) from main.ending_parent where noise > timestamptz '2025-01-01' {% endmacro %}
    models/ending_parent.sql: select 1 as id, now() as noise
every_step:
  builds: [ending_parent]
