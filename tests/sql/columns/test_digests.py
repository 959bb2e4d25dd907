from pathlib import Path

import pytest
import yaml

from ods_engine.sql.columns.analysis import analyse
from tests.sql.columns.tables import lookup

CASES = yaml.safe_load((Path(__file__).parent / "digest_cases.yml").read_text())
TABLES = lookup({"t": ["a"], "T": ["A"]})


def digests(sql, dialect):
    analysis = analyse(sql, dialect, TABLES)
    assert not analysis.is_opaque, analysis.notes
    return analysis.rows.digest, *(column.derivation.digest for column in analysis.columns)


@pytest.mark.parametrize("case", CASES, ids=[case["sql"] for case in CASES])
def test_other_logic_has_another_digest(case):
    for dialect in case["dialects"]:
        found = {digests(case["sql"].replace("%", value), dialect) for value in case["values"]}
        assert len(found) == len(case["values"]), dialect


def test_the_case_of_a_column_is_no_logic():
    assert digests("select T.A as x from t", "duckdb") == digests("select a x from t", "duckdb")


def test_a_file_can_change_between_two_runs():
    assert analyse("select count(*) as n from read_csv('f.csv')", "duckdb", TABLES).rows.volatile
