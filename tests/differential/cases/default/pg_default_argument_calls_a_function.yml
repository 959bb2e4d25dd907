prefix: defaulted
warehouses: [postgres]
first:
  sql: |
    create function main.defaulted_rate() returns int language sql return 2;
    create function main.defaulted_price(n int, rate int default main.defaulted_rate())
      returns int language sql as 'select n * rate'
  files:
    models/defaulted_prices.sql: select main.defaulted_price(10) as price
edit:
  sql: create or replace function main.defaulted_rate() returns int language sql return 3
  builds: [defaulted_prices]
