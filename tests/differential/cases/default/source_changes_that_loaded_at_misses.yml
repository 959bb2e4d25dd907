prefix: missed
sources:
  - {name: missed_src_a, config: {loaded_at_field: loaded_at}}
  - {name: missed_src_b, config: {loaded_at_field: loaded_at}}
first:
  sql: |
    create table raw.missed_src_a (id integer, amount integer, loaded_at timestamp);
    insert into raw.missed_src_a values (1, 10, '2025-01-01'), (2, 20, '2025-01-02'), (3, 30, '2025-01-03');
    create table raw.missed_src_b as select * from raw.missed_src_a
  files:
    models/missed_a.sql: select * from {{ source('raw', 'missed_src_a') }}
    models/missed_b.sql: select * from {{ source('raw', 'missed_src_b') }}
edit:
  sql: |
    update raw.missed_src_a set amount = 11 where id = 1;
    insert into raw.missed_src_b values (0, 5, '2024-12-01')
  builds: [missed_a, missed_b]
undo:
  sql: |
    delete from raw.missed_src_a where id = 1;
    alter table raw.missed_src_b add column note text
  builds: [missed_a, missed_b]
later:
  # Two rows swap values, so every column's totals stay the same.
  sql: |
    update raw.missed_src_a set amount = 50 - amount;
    alter table raw.missed_src_b alter column amount type bigint
  builds: [missed_a, missed_b]
