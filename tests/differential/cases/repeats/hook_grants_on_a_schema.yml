prefix: usage
warehouses: [postgres]
first:
  sql: create schema usage_shared; grant usage on schema usage_shared to public
  files:
    models/usage_grants.sql: "{{ config(post_hook='grant usage on schema usage_shared to public') }} select 1 as id"
load:
  sql: revoke usage on schema usage_shared from public
  builds: [usage_grants]
idle:
  builds: [usage_grants]
