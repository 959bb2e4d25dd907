prefix: listing
sources: [listing_src]
first:
  sql: create table raw.listing_src as select 1 as id
  files:
    models/listing_names.sql: |
      {% set columns = adapter.get_columns_in_relation(source('raw', 'listing_src')) %}
      select '{{ columns | map(attribute="name") | join(",") }}' as names
undo:
  sql: alter table raw.listing_src add column note text
  builds: [listing_names]
