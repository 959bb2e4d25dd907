prefix: searched
warehouses: [postgres]
first:
  sql: |
    create text search dictionary main.searched_words (template = simple);
    create text search configuration main.searched_config (copy = english)
  files:
    models/searched_terms.sql: select to_tsvector('main.searched_config', 'the cats')::text as terms
    models/searched_by_default.sql: select 'the cats'::text @@ 'cat'::text as is_found
edit:
  sql: |
    alter text search configuration main.searched_config
    alter mapping for asciiword with main.searched_words
  builds: [searched_terms]
  may_build: [searched_by_default]
undo:
  sql: alter text search dictionary main.searched_words (stopwords = english)
  builds: [searched_terms]
  may_build: [searched_by_default]
later:
  sql: alter text search configuration english alter mapping for asciiword with simple
  builds: [searched_by_default]
  may_build: [searched_terms]
