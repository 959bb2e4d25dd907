prefix: ending
first:
  sql: create table main.ending_log (m text)
  files:
    macros/at_the_end.sql: |
      {% macro at_the_end() %} select count(*) from main.ending_parent where noise > timestamptz '2025-01-01'
      union all SELECT count(*) FROM MAIN.ENDING_LOG {% endmacro %}
    models/ending_parent.sql: select 1 as id, now() as noise
    models/ending_logger.sql: |
      {{ config(post_hook="insert into main.ending_log values ('x')") }} select 1 as id
every_step:
  builds: [ending_parent, ending_logger]
