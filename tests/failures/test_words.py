"""Patterns and redaction, without dbt."""

import json
import random
import string
from pathlib import Path

import pytest
import yaml

from ods_engine.features.failures.evidence import did_you_mean
from ods_engine.redaction import Redactor
from ods_engine.redaction.error_patterns import catalogue
from tests.support.projects import write_files

MESSAGES = yaml.safe_load(Path(__file__).with_name("messages.yml").read_text())
PLACES = [
    "Database Error in model a (a.sql)\n  {}",
    "Database Error\n  no customer named '{}'",
    "Database Error\n  duplicate key\n  DETAIL:  Key (email)=({}) already exists.\n  HINT: {}",
    "Runtime Error\n  Invalid Input Error: bad:{}/{}",
    "Runtime Error\n  Conversion Error: Could not convert 'it's \"{}\n{}' to INT32",
    "Runtime Error\n  Python model failed:\n  Traceback (most recent call last):\n  KeyError: {}",
    "Compilation Error\n  'dict object' has no attribute '{}'",
    'Database Error\n  syntax error at or near "{}"',
    "Failure in unit_test u (a.yml)\n\nactual differs from expected:\n+++,{},{}",
    "Completed with 1 error, 0 partial successes, and 0 warnings:\n  {}",
    "Unhandled error while executing target/run/a.sql\n{}",
]


@pytest.mark.parametrize(
    ("symptom", "text"), [(symptom, text) for symptom, texts in MESSAGES.items() for text in texts]
)
def test_a_message_is_recognised_once_it_has_lost_its_values(symptom, text):
    summary = Redactor({}, {}).summary(text)
    known = catalogue().recognise(summary)
    assert (known and known.pattern.symptom.id) == symptom, summary


def test_every_symptom_has_a_pattern():
    assert {each.symptom.id for each in catalogue().patterns} == set(catalogue().symptoms)


@pytest.mark.parametrize("place", PLACES)
def test_a_value_that_ods_was_never_told_is_removed_wherever_an_error_has_it(place):
    draw = random.Random(place)
    drawn = ["".join(draw.choices(string.ascii_letters + "0123456789", k=12)) for _ in range(20)]
    shaped = ["ada@example.org", "4111111111111111", "Lovelace", "user-token", "Иванов", "a.b_c9"]
    for value in (*drawn, *shaped):
        text, redactor = place.replace("{}", value), Redactor({}, {})
        event = {"info": {"level": "error", "msg": text}, "data": {"msg": text}}
        shown = [redactor.output(line) for line in text.splitlines()]
        shown += [str(json.loads(redactor.output(json.dumps(event)))), redactor.line(text)]
        assert value not in "\n".join(shown)


def test_lines_outside_errors_lose_only_what_the_run_was_given(tmp_path):
    write_files(tmp_path, {"models/a.sql": "select '{{ env_var('SHOP') }}'"})
    env = {"SHOP": "Corner's", "EDITOR": "gvimdiff", "MY_TOKEN": "t-123456"}
    redactor = Redactor({"pin": 4711, "pem": "first line\nsecond", "n": 7}, env, tmp_path)
    lines = ["10:00:00  Database Error", "  Zaphod", "10:00:01  1 of 7 START sql model a ... [RUN]"]
    lines += ["10:00:02  Zaphod 7 gvimdiff 4711 CORNER''S t-123456", "second"]
    assert [redactor.output(line).replace("[value removed]", "?") for line in lines] == [
        *(lines[0], "  ?", lines[2]),
        *("10:00:02  Zaphod 7 gvimdiff ? ? ?", "?"),
    ]


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (815, "815"),
        ("eu", "EU"),
        ({"tenants": [{"key": "Sesame"}]}, "SESAME"),
        ({"initech": True}, "initech"),
        ("pässwort\\1", json.dumps("pässwort\\1")[1:-1]),
    ],
)
@pytest.mark.parametrize("line", ["using {}", "Found 3 rows for {}", "Finished running {}"])
def test_a_logged_var_is_removed_whatever_its_shape(value, written, line):
    shown = Redactor({"v": value}, {}).output(line.format(written))
    assert shown == line.format("[value removed]")


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("Catalog Error: Table with name products does not exist!", "products"),
        ('column "product_id" does not exist', "product_id"),
        ('column "First Name" does not exist', "First Name"),
        ("[UNRESOLVED_COLUMN.WITH_SUGGESTION] A column with name `p`.`born` cannot", "p.born"),
        ('relation "products__dbt_tmp" already exists', "products__dbt_tmp"),
        ('syntax error at or near "from"', None),
        ("Binder Error: No function matches the given name and argument types 'f(DATE)'.", None),
    ],
)
def test_what_is_no_secret_stays_even_if_a_var_looks_like_it(tmp_path, message, name):
    file = "models/prod/products.sql"
    write_files(tmp_path, {file: 'select product_id, p.born, "First Name"'})
    redactor = Redactor({"env": "prod", "as": "table"}, {}, tmp_path)
    summary = redactor.summary(f"Database Error in model products ({file})\n  {message}")
    assert summary.message == f"{message} ({file})"
    assert catalogue().recognise(summary).name == name


def test_a_var_that_is_a_plain_word_is_removed_from_any_other_error():
    assert Redactor({"as": "table"}, {}).line("bad table") == "bad [value removed]"


def test_names_in_code_stay_but_not_literals_comments_or_seeds(tmp_path):
    files = {"models/a.sql": "select zork, 'xyzzy' -- plugh", "seeds/b.csv": "id\nplover"}
    write_files(tmp_path, files | {"profiles.yml": "schema: frotz"})
    line = Redactor({}, {}, tmp_path).line('column "zork" xyzzy, plugh, plover, frotz')
    assert line.replace("[value removed]", "?") == 'column "zork" ?, ?, ?, ?'


@pytest.mark.parametrize("text", ["convert string 'zork' to", 'syntax for type integer: "zork"'])
def test_a_row_is_removed_though_a_column_has_its_spelling(tmp_path, text):
    write_files(tmp_path, {"models/a.sql": "select zork"})
    assert "zork" not in Redactor({}, {}, tmp_path).line(text)


def test_a_huge_message_is_cut_short():
    assert len(Redactor({}, {}).line("Database Error\n" + "select 'a' (" * 200_000)) <= 300


@pytest.mark.parametrize(
    ("name", "guess"),
    [("custmers", "`customers` or `customer`"), ("customers_v2", None), ("x", None)],
)
def test_a_guess_is_within_two_edits_and_the_closest_comes_first(name, guess):
    found = did_you_mean(name, ["customer", "customers", "orders", "id"])
    assert [each.text for each in found] == ([f"Did you mean {guess}?"] if guess else [])
