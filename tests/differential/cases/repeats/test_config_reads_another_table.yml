prefix: share
fallback: true
first:
  sql: create table raw.share_everyone as select id from generate_series(1, 200) as ids (id)
  files:
    models/share_bad.sql: select 1 as id
    tests/share_by_calc.sql: |
      {{ config(fail_calc='cast(floor(count(*) * 100 / (select count(*) from raw.share_everyone)) as integer)') }}
      select * from {{ ref('share_bad') }}
    tests/share_by_threshold.sql: |
      {{ config(warn_if='> 9', error_if='> (select count(*) - 100 from raw.share_everyone)') }}
      select * from {{ ref('share_bad') }}
    tests/share_plain_calc.sql: "{{ config(fail_calc='coalesce(sum(id - 1), 0)') }} select * from {{ ref('share_bad') }}"
again:
  builds: [share_by_calc, share_by_threshold]
next_day:
  sql: delete from raw.share_everyone where id > 10
  builds: [share_by_calc, share_by_threshold]
  fails: [share_by_calc, share_by_threshold]
