prefix: opaque
warehouses: [postgres]
sources:
  - {name: opaque_foreign, config: {loaded_at_field: loaded_at}}
  - {name: opaque_view, config: {loaded_at_field: loaded_at}}
first:
  sql: |
    create extension file_fdw;
    create server opaque_files foreign data wrapper file_fdw;
    create foreign table raw.opaque_foreign (n integer, loaded_at date) server opaque_files
      options (program 'echo 1,2025-01-01', format 'csv');
    create table raw.opaque_lookup as select 1 as n;
    create function raw.opaque_n() returns integer language plpgsql
      as 'begin return (select n from raw.opaque_lookup); end';
    create view raw.opaque_view as select raw.opaque_n() as n, date '2025-01-01' as loaded_at
  files:
    models/opaque_from_file.sql: select n from {{ source('raw', 'opaque_foreign') }}
    models/opaque_from_view.sql: select n from {{ source('raw', 'opaque_view') }}
edit:
  sql: |
    alter foreign table raw.opaque_foreign options (set program 'echo 2,2025-01-01');
    update raw.opaque_lookup set n = 2
every_step:
  builds: [opaque_from_file, opaque_from_view]
