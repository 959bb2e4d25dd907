# Models that fail for real. `is` gives the category and the symptom; `only` names one warehouse.
# raw.people has a row whose `note` is a secret, and so are var('key') and env_var('SHOP_REGION').

missing_column:
  sql: select frist_name from {{ source('raw', 'people') }}
  is: database missing_column
missing_table:
  sql: select * from nowhere
  is: database missing_relation
missing_source:
  sql: select * from {{ source('raw', 'unloaded') }}
  is: database missing_relation
missing_schema:
  sql: "{{ config(post_hook='create table nowhere.t (n int)') }} select 1 as n"
  is: database missing_schema
missing_function:
  sql: select no_such_function(1) as n
  is: database missing_function
ambiguous_column:
  sql: select id from {{ source('raw', 'people') }} a, {{ source('raw', 'people') }} b
  is: database ambiguous_column
bad_syntax:
  sql: select 1 as n where where '{{ env_var("SHOP_REGION") }}'
  is: database syntax
bad_grouping:
  sql: select id, count(*) as n from {{ source('raw', 'people') }}
  is: database grouping
wrong_types:
  sql: select current_date + true as n
  is: database type_mismatch
many_rows:
  sql: select (select id from {{ source('raw', 'people') }}) as n
  is: database subquery_rows
var_in_cast:
  sql: select '{{ var("key") }}'::int as n
  is: database bad_value
env_in_cast:
  sql: select '{{ env_var("SHOP_REGION") }}'::date as n
  is: database bad_value
env_as_name:
  sql: select {{ env_var("SHOP_REGION") }} as n
  is: database missing_column
row_in_cast:
  sql: select note::int as n from {{ source('raw', 'people') }}
  is: database bad_value
row_with_quotes_and_lines:
  sql: select ('x'' y" z' || chr(10) || note)::int as n from {{ source('raw', 'people') }}
  is: database bad_value
row_in_json:
  sql: select note::json as n from {{ source('raw', 'people') }}
  is: database bad_value
overflow:
  sql: select id * 2000000000 as n from {{ source('raw', 'people') }}
  is: database out_of_range
row_in_unique_key:
  sql: |
    {{ config(post_hook='create unique index by_note on {{ this }} (note)') }}
    select note from {{ source('raw', 'people') }}
  is: database constraint_violation
row_in_not_null:
  sql: |
    {{ config(post_hook='insert into raw.strict select null, note from raw.people') }}
    select 1 as n
  is: database constraint_violation
row_raised_unquoted:
  sql: select raw.refuse(note) as n from {{ source('raw', 'people') }}
  is: database
division_by_zero:
  only: postgres
  sql: select 1 / (id - id) as n from {{ source('raw', 'people') }}
  is: database division_by_zero
missing_file:
  only: duckdb
  sql: select * from read_csv('no/{{ var("key") }}.csv')
  is: database missing_file

unknown_macro:
  sql: select {{ eruos('1') }} as n
  is: compilation unknown_macro
missing_var:
  sql: select {{ var('absent') }} as n
  is: configuration missing_var
raised_with_secrets:
  sql: |
    {% if execute %}
      {% set note = run_query('select note from raw.people').rows[0][0] %}
      {% do log('for ' ~ var('key') ~ ' in ' ~ env_var('SHOP_REGION'), info=true) %}
      {{ exceptions.raise_compiler_error('Gadzooks ' ~ note ~ ' ' ~ var('key') | reverse) }}
    {% endif %} select 1 as n
  is: compilation
row_as_attribute:
  sql: |
    select {{ {}[run_query('select note from raw.people').rows[0][0]].x if execute else 1 }} as n
  is: compilation unknown_macro
jinja_divides_by_zero:
  sql: select {{ 1 / 0 if execute else 1 }} as n
  is: compilation
hidden_ref:
  sql: "select * from {% if execute %}{{ ref('stg_people') }}{% else %}x{% endif %}"
  is: dependency hidden_ref
broken_contract:
  sql: select 'a' as n
  is: compilation contract_mismatch

not_allowed:
  only: postgres
  sql: select * from raw.locked_away
  is: permission permission_denied
too_slow:
  only: postgres
  sql: "{{ config(pre_hook='set local statement_timeout = 100') }} select pg_sleep(60)::text as n"
  is: timeout timeout
locked:
  only: postgres
  sql: |
    {{ config(pre_hook='set local lock_timeout = 100') }}
    select pg_advisory_xact_lock(7)::text as n
  is: timeout lock
cut_off:
  only: postgres
  sql: select pg_terminate_backend(pg_backend_pid()) as n
  is: connection connection_lost

python_raises:
  only: duckdb
  py: |
    def model(dbt, session):
        note = session.sql("select note from raw.people").fetchall()[0][0]
        raise ValueError(note)
        return note
  is: python_model python_exception
python_imports:
  only: duckdb
  py: |
    def model(dbt, session):
        import no_such_package
        return no_such_package
  is: python_model missing_module
