prefix: hand
sources: [hand_src]
first:
  sql: create table raw.hand_src as select 1 as id
  files:
    models/hand_plain.sql: select 1 as id
    models/hand_indexer.sql: |
      {{ config(pre_hook="create index if not exists hand_src_ix on raw.hand_src (id)") }} select 1 as id
load:
  sql: create index hand_ix on main.hand_plain (id); drop index raw.hand_src_ix
  builds: [hand_plain]
every_step:
  builds: [hand_indexer]
