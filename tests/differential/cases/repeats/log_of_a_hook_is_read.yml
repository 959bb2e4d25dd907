# A hook's log may fall behind only while nothing reads it.
prefix: logged
first:
  sql: |
    create table export.logged_for_view (m text); create view raw.logged_outside as select * from export.logged_for_view;
    create table export.logged_for_query (m text); create table export.logged_for_hook (m text)
  files:
    models/logged_view.sql: |
      {{ config(post_hook="insert into export.logged_for_view values ('x')") }} select 1 as id
    models/logged_query.sql: |
      {{ config(post_hook="insert into export.logged_for_query values ('x')") }} select 1 as id
    models/logged_hook.sql: |
      {{ config(post_hook="insert into export.logged_for_hook values ('x')") }} select 1 as id
    models/logged_by_view.sql: |
      -- {{ ref('logged_view') }}
      select count(*) as n from raw.logged_outside
    models/logged_by_query.sql: |
      -- {{ ref('logged_query') }}
      select {{ run_query('select count(*) from export.logged_for_query')[0][0] if execute }} as n
    models/logged_by_hook.sql: |
      {{ config(post_hook='update {{ this }} set n = (select count(*) from export.logged_for_hook)') }}
      select 0 as n from {{ ref('logged_hook') }}
every_step:
  builds: [logged_view, logged_query, logged_hook, logged_by_view, logged_by_query, logged_by_hook]
