prefix: layout
first:
  files:
    macros/layout_sum.sql: "{% macro layout_sum() %}\n1 +\n2\n{% endmacro %}\n"
    models/layout_model.sql: "select\n  'a b' as label,\n  {{ layout_sum() }} as n\n"
    seeds/layout_seed.csv: "id,label\n1,one\n"
edit:
  files:
    macros/layout_sum.sql: "{% macro layout_sum() %}\r\n1 +\r\n2\r\n{% endmacro %}\r\n"
    models/layout_model.sql: "-- Why.\r\nselect 'a b'   as label, /* How. */\r\n\t{{ layout_sum() }} as n\r\n"
    seeds/layout_seed.csv: "id,label\r\n1,one\r\n"
undo:
  replace:
    models/layout_model.sql: ["'a b'", "'a  b'"]
  builds: [layout_model]
refresh:
  builds: [layout_seed]
