from pathlib import Path

import duckdb
import pytest
import yaml

from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import Certainty
from tests.sql.columns.tables import lookup, typed

DIALECTS = "duckdb postgres snowflake bigquery databricks spark redshift trino generic"
CASES = [
    (case, dialect)
    for path in sorted((Path(__file__).parent / "cases").glob("*.yml"))
    for case in yaml.safe_load(path.read_text())
    for dialect in (
        DIALECTS.split()
        if case["dialect"] == "any"
        else [case["dialect"]]
        if isinstance(case["dialect"], str)
        else case["dialect"]
    )
]
CERTAINTY = {"?": Certainty.INFERRED, "??": Certainty.UNKNOWN}


def assert_inputs(derivation, expected, mark_indirect):
    words = expected if isinstance(expected, list) else expected.split()
    found = set()
    for item in derivation.inputs:
        mark = "~" if mark_indirect and not item.kind.is_direct else ""
        name = f"{mark}{item.table}.{item.column}"
        found.add(f"{name}:{item.kind}" if f"{name}:{item.kind}" in words else name)
    assert found == set(words) - set(CERTAINTY)
    return next((CERTAINTY[word] for word in words if word in CERTAINTY), Certainty.EXACT)


def in_upper_case(case):
    """A case for any dialect, as Snowflake spells it."""
    kinds = {"identity", "filter", "sort", "aggregation", "conditional", "whole_row"}

    def upper(value):
        if isinstance(value, dict):
            return {upper(key): upper(item) for key, item in value.items()}
        if isinstance(value, list):
            return [upper(item) for item in value]
        if value is None or value in kinds:
            return value
        return " ".join(
            name.upper() + colon + kind
            for name, colon, kind in (word.partition(":") for word in value.split())
        )

    return {key: value if key in ("sql", "opaque") else upper(value) for key, value in case.items()}


@pytest.mark.parametrize(("case", "dialect"), CASES, ids=[f"{c['name']}-{d}" for c, d in CASES])
def test_case(case, dialect):
    if case["dialect"] == "any" and dialect == "snowflake":
        case = in_upper_case(case)
    analysis = analyse(
        case["sql"],
        dialect.replace("generic", ""),
        lookup(case["tables"]),
        case.get("boundaries", ()),
    )

    if "opaque" in case:
        assert analysis.is_opaque
        assert case["opaque"] in " ".join(analysis.notes).lower()
        return
    assert not analysis.is_opaque, analysis.notes
    assert [column.name for column in analysis.columns] == list(case["columns"])
    for column in analysis.columns:
        certainty = assert_inputs(column.derivation, case["columns"][column.name], True)
        assert column.derivation.certainty is certainty, column.name
        assert column.derivation.volatile == (column.name in case.get("volatile", ()))
    assert_inputs(analysis.rows, case.get("rows", ""), False)
    uses = {use.table: use for use in analysis.tables}
    assert set(uses) <= set(case["tables"])
    for key, attribute in (("uses", "list_uses"), ("named", "named"), ("captures", "captures")):
        for table, expected in case.get(key, {}).items():
            assert list(getattr(uses[table], attribute)) == expected


def test_duckdb_gives_the_same_column_names():
    cases = [
        case
        for case, dialect in CASES
        if dialect == "duckdb"
        and all(case["tables"].values())
        and "??" not in case.get("columns", {"": "??"}).values()
    ]
    assert len(cases) > 25
    with duckdb.connect() as connection:
        for case in cases:
            for table, columns in case["tables"].items():
                definition = ", ".join(f"{n} {t or 'int'}" for n, t in typed(columns).items())
                connection.execute(f"create or replace table {table} ({definition})")
            assert connection.sql(case["sql"]).columns == list(case["columns"]), case["name"]
