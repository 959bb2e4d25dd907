prefix: tampered
first:
  files:
    models/tampered_table.sql: select 1 as id, 10 as amount
    seeds/tampered_seed.csv: |
      id,amount
      1,10
edit:
  sql: |
    update main.tampered_table set amount = 11;
    update main.tampered_seed set amount = 11
  builds: [tampered_table, tampered_seed]
undo:
  sql: alter table main.tampered_table rename column amount to total
  builds: [tampered_table]
refresh:
  builds: [tampered_seed]
later:
  sql: delete from main.tampered_table
  builds: [tampered_table]
