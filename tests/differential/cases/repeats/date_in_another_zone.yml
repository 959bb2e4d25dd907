# The first two wait for midnight in Tokyo, which may pass meanwhile. The others' zones are unknown.
prefix: zone
first:
  files:
    models/zone_named.sql: select cast(now() at time zone 'Asia/Tokyo' as date) > date '2025-01-01' as is_later
    models/zone_hooked.sql: |
      {{ config(pre_hook="set timezone = 'Asia/Tokyo'") }} select current_date > date '2025-01-01' as is_later
    models/zone_computed.sql: |
      select cast(now() at time zone (select 'Asia/Tokyo') as date) > date '2025-01-01' as is_later
    models/zone_short.sql: |
      {{ config(sql_header="set timezone = 'EST';") }} select current_date > date '2025-01-01' as is_later
every_step:
  builds: [zone_computed, zone_short]
  may_build: [zone_named, zone_hooked]
