"""One dbt project in which everything that can fail does."""

from pathlib import Path

import yaml

from tests.support.projects import write_files, write_project

CASES = yaml.safe_load(Path(__file__).with_name("cases.yml").read_text())
SECRETS = {
    "var": "quokka-sesame",
    "env": "wombatbilby",
    "row": "secret_value_token",
    "argument": "numbatpossum",
}
VARS = {"key": SECRETS["var"]}
ENV = {"SHOP_REGION": SECRETS["env"]}
RAW = f"""
create schema raw;
create table raw.people as
  select * from (values (1, 'Ada', '{SECRETS["row"]}'), (2, 'Bo', '{SECRETS["row"]}'))
  t(id, first_name, note);
create table raw.strict (id int not null, note text);
"""
RAW_OF = {
    "duckdb": "create macro raw.refuse(note) as error('refused ' || note)",
    "postgres": """
        create function raw.refuse(note text) returns int language plpgsql as
          $$ begin raise exception 'refused %', note using detail = note; end $$;
        grant all on schema raw to public;
        grant all on all tables in schema raw to public;
        create table raw.locked_away (n int);""",
}
PROPERTIES = f"""
sources: [{{name: raw, tables: [{{name: people}}, {{name: unloaded}}]}}]
models:
  - name: notes
    columns:
      - name: note
        data_tests:
          - unique
          - accepted_values:
              arguments:
                values: [{SECRETS["argument"]}, "{{{{ var('key') }}}}"]
          - not_null: {{config: {{where: "{{{{ env_var('SHOP_REGION') }}}} > 0"}}}}
      - name: id
        data_tests:
          - accepted_values: {{arguments: {{values: [1]}}, config: {{severity: warn}}}}
unit_tests:
  - name: keys_are_plain
    model: keyed
    given: []
    expect: {{rows: [{{key: plain}}]}}
"""
CONTRACT = """
models:
  - name: broken_contract
    config: {contract: {enforced: true}}
    columns: [{name: n, data_type: int}]
"""
STAGING = "select id, first_name{} from {{{{ source('raw', 'people') }}}}"
SOUND = {
    "macros/euros.sql": "{% macro euros(cents) %}{{ cents }} / 100{% endmacro %}",
    "models/properties.yml": PROPERTIES,
    "models/stg_people.sql": STAGING.format(""),
    "models/customers.sql": "select p.id, p.first_name from {{ ref('stg_people') }} p",
    "models/segments.sql": "select id from {{ ref('customers') }}",
    "models/summary.sql": "select count(*) as n from {{ ref('segments') }}",
    "models/bystander.sql": "select 1 as n",
    "models/notes.sql": "select id, note from {{ source('raw', 'people') }}",
    "models/mailing.sql": "select id from {{ ref('notes') }}",
    "models/keyed.sql": "select upper('{{ var('key') }}{{ env_var('SHOP_REGION') }}') as key",
}


def cases_of(kind):
    return {name: case for name, case in CASES.items() if case.get("only", kind) == kind}


def write_sound(root, warehouse):
    settings = {"models": {"demo": {"+materialized": "table"}}}
    return write_project(root, warehouse, SOUND, settings=settings, threads=1)


def wreck(root, kind):
    """Renames a column that `customers` reads, and adds every case."""
    files = {
        f"models/{name}.{language}": case[language]
        for name, case in cases_of(kind).items()
        for language in ("sql", "py")
        if language in case
    }
    renamed = {"models/stg_people.sql": STAGING.format(" as given_name")}
    write_files(root, files | renamed | {"models/contract.yml": CONTRACT})
