prefix: coerced
warehouses: [postgres]
sources: [coerced_src]
first:
  sql: |
    create type main.coerced_size as enum ('small');
    create table raw.coerced_src as select 'small'::main.coerced_size as size;
    create table raw.coerced_weights as select 1 as grams;
    create function main.coerced_grams(main.coerced_size) returns int
      language sql begin atomic select grams from raw.coerced_weights; end;
    create cast (main.coerced_size as int) with function main.coerced_grams as implicit
  files:
    models/coerced_total.sql: select size + 1 as n from {{ source('raw', 'coerced_src') }}
edit:
  sql: update raw.coerced_weights set grams = 5
  builds: [coerced_total]
