prefix: named
warehouses: [postgres]
first:
  files:
    models/named_lost.sql: |
      {{ config(post_hook="create index if not exists named_ix on {{ this }} (id)") }} select 1 as id
    models/named_kept.sql: |
      {{ config(post_hook=["drop index if exists main.named_kept_ix", "create index named_kept_ix on {{ this }} (id)"]) }}
      select 1 as id
    models/named_nameless.sql: |
      {{ config(post_hook="create index on {{ this }} (id)") }} select 1 as id
again:
  builds: [named_kept]
load:
  replace:
    models/named_lost.sql: [select 1, select 2]
every_step:
  builds: [named_lost]
