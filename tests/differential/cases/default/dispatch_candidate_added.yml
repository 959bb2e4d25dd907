prefix: dispatch
first:
  files:
    macros/dispatch_word.sql: |
      {% macro dispatch_word() %}{{ return(adapter.dispatch('dispatch_word')()) }}{% endmacro %}
      {% macro default__dispatch_word() %}'general'{% endmacro %}
    models/dispatch_user.sql: select {{ dispatch_word() }} as word
edit:
  files:
    macros/dispatch_candidates.sql: |
      {% macro duckdb__dispatch_word() %}'specific'{% endmacro %}
      {% macro postgres__dispatch_word() %}'specific'{% endmacro %}
  builds: [dispatch_user]
undo:
  files:
    macros/dispatch_candidates.sql: null
  builds: [dispatch_user]
