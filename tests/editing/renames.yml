# Each case has models of its own, and all are in one project. `@` stands for the case's name.
#
#   rename: the column or the model, and its new name
#   files:  by name, each model's SQL; or by path, any other file
#   after:  text that a file must hold afterwards. No other file may change
#   left:   for each thing left to the user, its file, its line and words of its reason
#
# Unless a case has its own, `@_a` is `select 1 as id, 'x' as kind, 10 as amount` and one more row.
# The renames that leave nothing are then built, and must give the same values.

flows:
  rename: ["@_a.kind", sort]
  files:
    b: select id, kind from {{ ref('@_a') }} where kind != 'z' group by id, kind order by kind
    c: select * from {{ ref('@_b') }}
    d: |
      -- kind is the kind
      with c as (select * from {{ ref('@_c') }})
      select upper(c.kind) as label, 'kind' as word from c
  after:
    a: "'x' as sort"
    b: select id, sort from {{ ref('@_a') }} where sort != 'z' group by id, sort order by sort
    d: "-- kind is the kind\nwith c as (select * from {{ ref('@_c') }})\nselect upper(c.sort) as label, 'kind' as word"

namesake:
  rename: ["@_a.id", a_id]
  files:
    other: select 1 as id
    b: |
      select a.id as mine, o.id, (select max(id) from {{ ref('@_other') }}) as top
      from {{ ref('@_a') }} a join {{ ref('@_other') }} o on o.id = a.id
  after:
    a: 1 as a_id
    b: |
      select a.a_id as mine, o.id, (select max(id) from {{ ref('@_other') }}) as top
      from {{ ref('@_a') }} a join {{ ref('@_other') }} o on o.id = a.a_id

in_a_cte:
  rename: ["@_b.total", revenue]
  files:
    b: |
      with sums as (select kind, sum(amount) as total from {{ ref('@_a') }} group by 1)
      select kind, total from sums where total > 0 order by total
  after:
    b: "sum(amount) as revenue from {{ ref('@_a') }} group by 1)\nselect kind, revenue from sums where revenue > 0 order by revenue"

bare:
  rename: ["@_b.kind", sort]
  files:
    b: SELECT kind, count(*) AS n FROM {{ ref('@_a') }} GROUP BY kind ORDER BY kind
  after:
    b: SELECT kind AS sort, count(*) AS n FROM {{ ref('@_a') }} GROUP BY kind ORDER BY sort

needless_alias:
  rename: ["@_a.kind", sort]
  files:
    b: select kind as sort from {{ ref('@_a') }}
  after:
    a: as sort
    b: select sort from

from_a_star:
  rename: ["@_b.kind", sort]
  files:
    b: select a.*, 1 as one from {{ ref('@_a') }} a
  after:
    b: select a.id, a.kind as sort, a.amount, 1 as one

kept:
  rename: ["@_a.kind", sort]
  files:
    public: "{{ config(access='public') }} select id, kind from {{ ref('@_a') }}"
    contracted: "select * from {{ ref('@_a') }}"
    shown: "select kind from {{ ref('@_a') }}"
    below: "select kind from {{ ref('@_public') }}"
    log: |
      {{ config(materialized='incremental', unique_key='kind') }}
      select kind from {{ ref('@_a') }}
      {% if is_incremental() %} where kind not in (select kind from {{ this }}) {% endif %}
    snapshots/@.sql: |
      {% snapshot @_history %}
      {{ config(unique_key='id', strategy='check', check_cols=['kind']) }}
      select id, kind from {{ ref('@_a') }}
      {% endsnapshot %}
    models/@.yml: |
      models:
        - name: @_contracted
          config: {contract: {enforced: true}}
          columns:
            - {name: id, data_type: integer}
            - {name: kind, data_type: text}
            - {name: amount, data_type: integer}
      exposures:
        - {name: @, type: dashboard, owner: {name: x}, depends_on: ["ref('@_shown')"]}
  after:
    a: as sort
    public: select id, sort as kind from
    contracted: select id, sort as kind, amount from
    shown: select sort as kind
    log: "unique_key='kind') }}\nselect sort as kind from {{ ref('@_a') }}\n{% if is_incremental() %} where sort not in (select kind from {{ this }})"
    snapshots/@.sql: "check_cols=['kind']) }}\nselect id, sort as kind"

clash:
  rename: ["@_a.kind", sort]
  files:
    b: select kind, amount + 1 as sort from {{ ref('@_a') }} order by id
  after:
    a: as sort
    b: select sort as kind, amount + 1 as sort

ambiguous:
  rename: ["@_a.kind", sort]
  files:
    other: select 1 as n, 'y' as sort
    b: select kind, sort from {{ ref('@_a') }} join {{ ref('@_other') }} on n = id
  after:
    a: as sort
    b: select
  left: [[b, 1, "clashes|can't show"]]

using_in_ctes:
  rename: ["@_a.id", a_id]
  files:
    other: select 1 as id, 2 as n
    b: |
      with a as (select * from {{ ref('@_a') }}), o as (select * from {{ ref('@_other') }})
      select id, n from a left join o using (id)
  after:
    a: as a_id
    b: with a as (select a_id as id, kind, amount from

using_directly:
  rename: ["@_a.id", a_id]
  files:
    other: select 1 as id, 2 as n
    b: |
      select kind, n from {{ ref('@_a') }}
      join {{ ref('@_other') }} using (id)
  after:
    a: as a_id
    b: using (a_id)
  left: [[b, 2, same name on both sides]]

unions:
  rename: ["@_a.kind", sort]
  files:
    b: select 'z' as kind union all select kind from {{ ref('@_a') }}
    c: select id, kind from {{ ref('@_a') }} union all by name select 'z' as kind, 3 as id
  after:
    a: as sort
    b: select 'z' as kind union all select sort from
    c: select id, sort as kind from

star_modifiers:
  rename: ["@_a.kind", sort]
  files:
    b: select * exclude (kind) from {{ ref('@_a') }}
    c: select * replace (upper(kind) as kind) from {{ ref('@_a') }}
  after:
    a: as sort
    b: exclude (sort)
    c: replace (upper(sort) as sort)

name_as_data:
  rename: ["@_a.kind", sort]
  files:
    b: select to_json(a) as j from {{ ref('@_a') }} a
  after:
    a: as sort
  left: [[b, 1, can't show]]

unnamed:
  rename: ["@_a.kind", sort]
  files:
    b: select upper(kind) from {{ ref('@_a') }}
    c: select "upper(kind)" as loud from {{ ref('@_b') }}
  after:
    a: as sort
    b: upper(sort)
  left: [[b, 1, has no alias]]

ephemeral:
  rename: ["@_a.amount", cents]
  files:
    e: "{{ config(materialized='ephemeral') }} select id, amount from {{ ref('@_a') }}"
    b: with e as (select * from {{ ref('@_e') }}) select sum(amount) as total from e
  after:
    a: 10 as cents
    e: select id, cents
    b: sum(cents)

jinja:
  rename: ["@_a.amount", cents]
  files:
    macros/@.sql: "{% macro @_twice(x) %}2 * ({{ x }}){% endmacro %}"
    b: |
      {#- amount -#}
      {%- set kinds = ['x', 'y'] -%}
      select
        {%- for kind in kinds %}
        sum(case when kind = '{{ kind }}' then amount end) as {{ kind }}_amount,
        {%- endfor %}
        sum({{ @_twice('amount + 1') }}) as twice
      from {{ ref('@_a') }}
  after:
    a: as cents
    b: "then cents end) as {{ kind }}_amount,\n  {%- endfor %}\n  sum({{ @_twice('cents + 1') }})"

inside_a_macro:
  rename: ["@_a.amount", cents]
  files:
    macros/@.sql: "{% macro @_tax() %}\namount * 0.2\n{% endmacro %}"
    b: "select\n  amount,\n  {{ @_tax() }} as tax\nfrom {{ ref('@_a') }}"
  after:
    a: as cents
    b: "  cents,"
  left: [[macros/@.sql, 2, the macro @_tax], [b, 3, a macro]]

macro_further_down:
  rename: ["@_a.amount", cents]
  files:
    macros/@.sql: "{% macro @_tax() %}amount * 0.2{% endmacro %}"
    b: select amount from {{ ref('@_a') }}
    c: select {{ @_tax() }} as tax from {{ ref('@_b') }}
  after:
    a: as cents
    b: select cents as amount

macro_makes_a_name:
  rename: ["@_a.amount", cents]
  files:
    macros/@.sql: "{% macro @_sum(x) %}sum({{ x }}) as {{ x }}_sum{% endmacro %}"
    b: select {{ @_sum('amount') }} from {{ ref('@_a') }}
  after:
    a: as cents
  left: [[b, 1, Jinja]]

generated:
  rename: ["@_a.amount", cents]
  files:
    b: |
      {% set names = ['id', 'amount'] %}
      select {% for name in names %}max({{ name }}) as max_{{ name }},{% endfor %} 1 as one
      from {{ ref('@_a') }}
  after:
    a: as cents
  left: [[b, 1, Jinja], [b, 2, Jinja]]

other_branch:
  rename: ["@_a.amount", cents]
  files:
    b: |
      select amount from {{ ref('@_a') }}
      {% if target.name == 'prod' %}
      where kind != '--' and amount > 0
      {% endif %}
  after:
    a: as cents
    b: select cents
  left: [[b, 3, leaves out]]

introspective:
  rename: ["@_a.amount", cents]
  files:
    b: |
      {% set found = adapter.get_columns_in_relation(ref('@_a')) %}
      select amount, {{ found | length }} as n from {{ ref('@_a') }}
    c: |
      select {{ adapter.get_columns_in_relation(ref('@_a')) | map(attribute='name') | join(', ') or 1 }}
      from {{ ref('@_a') }}
  after:
    a: as cents
    b: select cents, {{ found
  left: [[c, 1, a macro or other Jinja]]

hook:
  rename: ["@_a.amount", cents]
  files:
    b: |
      {{ config(materialized='table', post_hook="update {{ this }} set amount = 0") }}
      select amount from {{ ref('@_a') }}
  after:
    a: as cents
    b: select cents
  left: [[b, 1, a hook]]

python:
  rename: ["@_a.amount", cents]
  files:
    models/@_b.py: "def model(dbt, session):\n    return dbt.ref('@_a').select('amount')\n"
  after:
    a: as cents
  left: [[models/@_b.py, 1, Python]]

tests:
  rename: ["@_a.kind", sort]
  files:
    b: select id, kind from {{ ref('@_a') }}
    c: select 'x' as kind
    tests/@.sql: select kind from {{ ref('@_b') }} where kind is null
    tests/generic/@.sql: "{% test @_true(model, expression) %}select 1 from {{ model }} where not ({{ expression }}){% endtest %}"
    models/@.yml: |
      models:
        - name: @_a
          description: The kind.
          data_tests:
            - @_true: {arguments: {expression: "kind != 'kind'"}}
          columns:
            - name: "kind"  # kind
              data_tests:
                - accepted_values: {arguments: {values: [x, y, kind]}}
            - name: id
              data_tests:
                - unique: {config: {where: 'kind = ''x'' or ''kind'' = kind'}}
        - name: @_c
          columns:
            - name: kind
              data_tests:
                - relationships: {arguments: {to: ref('@_b'), field: kind}}
      unit_tests:
        - name: @
          model: @_b
          given:
            - input: ref('@_a')
              format: csv
              rows: |
                id,kind
                1,kind
          expect:
            rows:
              - {id: 1, kind: kind}
  after:
    a: as sort
    b: select id, sort
    tests/@.sql: select sort from {{ ref('@_b') }} where sort is null
    models/@.yml: |
      models:
        - name: @_a
          description: The kind.
          data_tests:
            - @_true: {arguments: {expression: "sort != 'kind'"}}
          columns:
            - name: "sort"  # kind
              data_tests:
                - accepted_values: {arguments: {values: [x, y, kind]}}
            - name: id
              data_tests:
                - unique: {config: {where: 'sort = ''x'' or ''kind'' = sort'}}
        - name: @_c
          columns:
            - name: kind
              data_tests:
                - relationships: {arguments: {to: ref('@_b'), field: sort}}
      unit_tests:
        - name: @
          model: @_b
          given:
            - input: ref('@_a')
              format: csv
              rows: |
                id,sort
                1,kind
          expect:
            rows:
              - {id: 1, sort: kind}

anchor:
  rename: ["@_a.kind", sort]
  files:
    b: select 'z' as kind
    models/@.yml: |
      models:
        - name: @_a
          columns: &shared
            - {name: kind, data_tests: [not_null]}
        - name: @_b
          columns: *shared
  after:
    a: as sort
  left: [[models/@.yml, 4, may name]]

as_people_save:
  rename: ["@_a.kind", sort]
  files:
    b: "-- é 😀\r\nselect\r\n\t\"KIND\" ,\r\n\tA.Kind || '' as k\r\nfrom {{ ref('@_a') }} a\r\n\r\n"
    models/@.yml: "\uFEFFmodels:\r\n- name: @_b\r\n  columns:\r\n  - name: Kind\r\n    tests: [not_null]"
  after:
    a: as sort
    b: "-- é 😀\r\nselect\r\n\tsort ,\r\n\tA.sort || '' as k\r\nfrom {{ ref('@_a') }} a\r\n\r\n"
    models/@.yml: "\uFEFFmodels:\r\n- name: @_b\r\n  columns:\r\n  - name: sort\r\n    tests: [not_null]"

incremental:
  rename: ["@_b.id", row_id]
  files:
    b: |
      {{ config(materialized='incremental', unique_key=['id', 'kind'], tags=['id']) }}
      select id, kind from {{ ref('@_a') }}
      {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
  after:
    b: |
      {{ config(materialized='incremental', unique_key=['row_id', 'kind'], tags=['id']) }}
      select id as row_id, kind from {{ ref('@_a') }}
      {% if is_incremental() %} where id > (select max(row_id) from {{ this }}) {% endif %}
  left: [[b, 1, --full-refresh]]

would_lose_rows:
  rename: ["@_b.kind", sort]
  files:
    b: "{{ config(materialized='incremental', unique_key='id', on_schema_change='sync_all_columns') }} select id, kind from {{ ref('@_a') }}"
  left: [[b, 1, was not renamed]]

public:
  rename: ["@_b.kind", sort]
  files:
    b: "{{ config(access='public') }} select kind from {{ ref('@_a') }}"
  left: [[b, 1, is public]]

seed:
  rename: ["@_codes.code", iso]
  files:
    seeds/@_codes.csv: "country_code,code\ncode,1\n"
    b: select code from {{ ref('@_codes') }}
  after:
    seeds/@_codes.csv: "country_code,iso\ncode,1\n"
    b: select iso
  left: [[seeds/@_codes.csv, 1, --full-refresh]]

model:
  rename: ["@_a", "@_new"]
  files:
    b: select @_a.id from {{ ref("@_a") }} where @_a.id > 0
    c: "{# ref('@_a') #} select id from {{ ref('demo', '@_a') }} as a"
    models/@.yml: |
      models:
        - name: @_a
        - name: @_b
          columns:
            - name: id
              data_tests:
                - relationships: {arguments: {to: ref('@_a'), field: id}}
  after:
    new: select 1 as id
    b: from {{ ref("@_new") }} as @_a where
    c: "{# ref('@_a') #} select id from {{ ref('demo', '@_new') }} as a"
    models/@.yml: "name: @_new\n  - name: @_b\n    columns:\n      - name: id\n        data_tests:\n          - relationships: {arguments: {to: ref('@_new'), field: id}}"
    dbt_project.yml: "    @_new:\n      +materialized: table"

computed_ref:
  rename: ["@_a", "@_new"]
  files:
    b: "select id from {{ ref('@_' ~ 'a') }}"
  after:
    new: select 1 as id
  left: [[b, 1, "can't edit|works out"]]

subquery:
  rename: ["@_a.kind", sort]
  files:
    b: select id from {{ ref('@_a') }} where kind in (select kind from {{ ref('@_a') }})
    c: select (select kind from {{ ref('@_a') }} where id = 1) as first
  after:
    a: as sort
    b: where sort in (select sort from
    c: (select sort from

alias_without_as:
  rename: ["@_a.kind", year]
  files:
    a: select 1 id, 'x' kind
  after:
    a: select 1 id, 'x' as year

as_typed:
  rename: ["@_a.kind", SortOrder]
  files:
    b: select kind from {{ ref('@_a') }}
  after:
    a: as SortOrder
    b: select SortOrder

unknown_columns:
  rename: ["@_a.kind", sort]
  files:
    macros/@.sql: "{% macro @_label() %}upper(kind){% endmacro %}"
    models/@.yml: "sources: [{name: @, schema: main, tables: [{name: loaded}]}]"
    a: select *, 'x' as kind from {{ source('@', 'loaded') }}
    b: "select\n{{ @_label() }} as label from {{ ref('@_a') }}"
    c: with a as (select * from {{ ref('@_a') }}) select kind from a
  after:
    a: as sort
    c: select sort from a
  left: [[macros/@.sql, 1, the macro], [a, 1, docs generate], [b, 2, a macro]]

sql_in_yaml:
  rename: ["@_a.year", "no"]
  files:
    a: select 1 as id, 2020 as year, date '2020-01-01' as day
    models/@.yml: |
      models:
        - name: @_a
          columns:
            - name: year
            - name: "id || '-' || year"
              data_tests:
                - unique: {config: {where: "year = extract(year from day)"}}
  after:
    a: 2020 as no
    models/@.yml: |
      - name: "no"
            - name: "id || '-' || no"
              data_tests:
                - unique: {config: {where: "no = extract(year from day)"}}

jinja_in_yaml:
  rename: ["@_a.kind", sort]
  files:
    b: select 'x' as kind
    tests/generic/@.sql: |
      {% test @_true(model, expression) %}select 1 from {{ model }} where not ({{ expression }}){% endtest %}
      {% test @_in(model, other, other_column) %}select {{ other_column }} from {{ other }} where false{% endtest %}
    models/@.yml: |
      models:
        - name: @_a
          data_tests:
            - @_true: {arguments: {expression: "{{ adapter.quote('kind') }} != 'z'"}}
            - @_in: {arguments: {other: ref('@_b'), other_column: kind}}
        - name: @_b
          data_tests:
            - @_true: {arguments: {expression: "'x' in (select kind from {{ ref('@_a') }})"}}
  after:
    a: as sort
  left: [[models/@.yml, 4, may name], [models/@.yml, 5, may name], [models/@.yml, 8, may name]]

other_config:
  rename: ["@_a.kind", sort]
  files: {}
  after:
    a: as sort
  left: [[dbt_project.yml, 11, the zorder]]

in_a_var:
  rename: ["@_a.kind", sort]
  files:
    b: |
      {% do run_query('select ' ~ var('chosen_column') ~ ' from ' ~ ref('@_a')) %}
      select 1 as n
  after:
    a: as sort
  left: [[dbt_project.yml, 15, chosen_column]]

other_target:
  rename: ["@_a.kind", sort]
  files:
    macros/@.sql: "{% macro @_only() %}\n{% if target.name == 'prod' %}where kind = 'x'{% endif %}{% endmacro %}"
    b: select id from {{ ref('@_a') }} {{ @_only() }}
    c: "{{ config(enabled=target.name == 'prod') }} select kind from {{ ref('@_a') }}"
  after:
    a: as sort
  left: [[macros/@.sql, 2, the macro], [c, 1, may name]]

no_ref:
  rename: [model.demo.@_a.kind, sort]
  files:
    b: select id from {{ ref('@_a') }}
    c: "-- {{ ref('@_b') }}\nselect kind from @_a"
    d: |
      {{ config(post_hook="select kind from {{ target.schema }}.@_a") }}
      select id from {{ ref('@_b') }}
  after:
    a: as sort
  left: [[c, 2, may name], [d, 1, may name]]

only_refreshed:
  rename: ["@_a.kind", sort]
  files:
    macros/@.sql: "{% materialization dynamic_table, default %}{{ return(materialization_view_default()) }}{% endmaterialization %}"
    b: "{{ config(materialized='dynamic_table') }} select kind from {{ ref('@_a') }}"
  after:
    a: as sort
    b: select sort
  left: [[b, 1, keeps the old query]]

model_as_cte:
  rename: ["@_a", "@_new"]
  files:
    b: with @_a as (select * from {{ ref('@_a') }}) select @_a.id from @_a
    c: "{{ config(tags=['@_a']) }} select id from {{ ref('@_a') }}"
  after:
    new: select 1 as id
    b: "{{ ref('@_new') }}) select"
    c: ref('@_new')

model_name_in_use:
  rename: ["@_a", "@_new"]
  files:
    a: "select 1 as id,\n'{{ this.name }}' as origin"
    b: "{% set t = ref('@_a') %}\nselect @_a.id from {{ t }}"
    c: |
      {{ config(post_hook="select 1 from {{ target.schema }}.@_a") }}
      select id from {{ ref('@_b') }}
  after:
    new: select 1 as id
    b: ref('@_new')
  left: [[new, 2, into the values], [b, 2, that alias], [c, 1, may name the table]]

model_meets_config:
  rename: ["@_a", finance]
  files: {}
  after:
    models/finance.sql: select 1 as id
  left: [[dbt_project.yml, 12, would now reach]]
