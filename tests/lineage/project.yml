# One dbt project for all the lineage tests. `edits` turn it into a second version.
warehouse: |
  create schema raw;
  create table raw.trip_log (id int, rider int, km int, fare int, status text, memo text);
  create table raw.notes (trip int, body text);
  insert into raw.trip_log values (1, 1, 3, 9, 'done', 'a'), (2, 1, 5, 12, 'open', 'b');
settings:
  vars: {min_km: 1}
files:
  seeds/riders.csv: "id,name,city\n1,Ada,Oslo\n"
  macros/all_columns.sql: |
    {% macro all_columns(relation) %}
      {% for c in adapter.get_columns_in_relation(relation) %}{{ c.name }}, {% endfor %}
    {% endmacro %}
  models/schema.yml:
    version: 2
    sources:
      - name: app
        schema: raw
        tables: [{name: trips, identifier: trip_log}]
      - name: loaded
        schema: main
        tables: [{name: people, identifier: rider_list}]
    seeds: [{name: riders, config: {alias: rider_list}}]
    models:
      - name: fares
        config: {contract: {enforced: true}, alias: fare_book}
        columns:
          - {name: id, data_type: int, data_tests: [not_null]}
          - {name: fare, data_type: int}
    exposures:
      - name: takings
        type: dashboard
        owner: {name: Finance}
        depends_on: [ref('fares')]
  models/stg_trips.sql: select * from {{ source('app', 'trips') }}
  models/wide.sql: select *, fare * 2 as doubled from {{ ref('stg_trips') }}
  models/fares.sql: select id, fare from {{ ref('wide') }}
  models/done.sql: >
    select id from {{ ref('stg_trips') }} where status = 'done' and km >= {{ var('min_km') }}
  models/done_count.sql: select count(*) as n from {{ ref('done') }}
  models/mid.sql: >
    {{ config(materialized='ephemeral') }}
    select rider, km * 1000 as metres from {{ ref('stg_trips') }} where id > 0
  models/upper_mid.sql: >
    {{ config(materialized='ephemeral') }} select * from {{ ref('mid') }}
  models/distance.sql: >
    select r.city, sum(m.metres) as metres
    from {{ ref('upper_mid') }} m join {{ ref('riders') }} r on r.id = m.rider group by 1
  models/names.sql: select name from {{ source('loaded', 'people') }} -- {{ ref('riders').name }}
  models/cities.sql: select city from (select distinct * from {{ ref('riders') }})
  models/listed.sql: select {{ all_columns(ref('riders')) }} 1 as one from {{ ref('riders') }}
  models/shadow.sql: select id + 1 as next, next * 2 as twice from {{ ref('riders') }}
  models/stamped.sql: select km, random() as luck from {{ ref('stg_trips') }}
  models/lucky.sql: select luck from {{ ref('stamped') }}
  models/noted.sql: select body from raw.notes
  models/growing.sql: >
    {{ config(materialized='incremental') }}
    select id from {{ ref('stg_trips') }}
    {% if is_incremental() %} where memo is null and id > (select max(id) from {{ this }}) {% endif %}
  models/hooked.sql: >
    {{ config(materialized='table', post_hook="delete from {{ this }} where body is null") }}
    select 1 as one, 'x' as body from {{ ref('noted') }}
  models/scored.py: |
    def model(dbt, session):
        return dbt.ref("fares")
  models/ranked.sql: select id from {{ ref('scored') }}
  snapshots/homes.sql: |
    {% snapshot homes %}
    {{ config(target_schema='main', unique_key='id', strategy='check', check_cols=['city']) }}
    select id, city from {{ ref('riders') }}
    {% endsnapshot %}
  models/current_homes.sql: select * from {{ ref('homes') }} where dbt_valid_to is null
edits:
  # Layout alone.
  models/done.sql: |
    SELECT id -- finished trips
    FROM {{ ref('stg_trips') }}
    WHERE status = 'done' AND km >= {{ var('min_km') }}
  # One expression, which nothing downstream uses, and one column that a reader needs.
  models/wide.sql: select * exclude (fare), fare * 3 as doubled from {{ ref('stg_trips') }}
  # Rows, inside an ephemeral.
  models/mid.sql: >
    {{ config(materialized='ephemeral') }}
    select rider, km * 1000 as metres from {{ ref('stg_trips') }} where id > 1
  models/lucky.sql: null
  models/fresh.sql: select 1 as one
