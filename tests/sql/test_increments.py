from pathlib import Path

import pytest
import yaml

from ods_engine.sql.increments import read_increment

CASES = yaml.safe_load((Path(__file__).with_name("cases") / "increments.yml").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["sql"] for case in CASES])
def test_increment(case):
    dialect = case.get("dialect", "duckdb")
    own = tuple(map(str.upper if dialect == "snowflake" else str, ("db", "main", "own")))
    found = read_increment(case["sql"], case.get("full"), own, dialect)
    if found is None or case["is"] is None:
        assert found is case["is"]
        return
    watermark = found.watermark
    facts = {
        "watermark": watermark,
        "strict": watermark and watermark.is_strict,
        "passes": watermark and watermark.passes_through,
        "narrowed": found.is_narrowed,
    }
    assert [name for name, holds in facts.items() if holds] == case["is"]
