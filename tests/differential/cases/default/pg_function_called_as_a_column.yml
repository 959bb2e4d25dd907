prefix: dotted
warehouses: [postgres]
sources: [dotted_people]
first:
  sql: |
    create table raw.dotted_people as select 'Ada' as given, 'King' as family;
    create function public.dotted_name(raw.dotted_people) returns text
      language sql as 'select $1.given || $1.family'
  files:
    models/dotted_names.sql: select p.dotted_name from {{ source('raw', 'dotted_people') }} as p
    models/dotted_other.sql: select p.given from {{ source('raw', 'dotted_people') }} as p
edit:
  sql: |
    create or replace function public.dotted_name(raw.dotted_people) returns text
    language sql as 'select $1.family || $1.given'
  builds: [dotted_names]
