"""dbt is given only what runs, and what that can reach."""

import pytest

from tests.support.planning_bench import Bench

NODES = {
    "src": {"kind": "source"},
    "inlined": {"materialized": "ephemeral"},
    "a": {"parents": ["src", "inlined"]},
    "view": {"parents": ["a"], "materialized": "view"},
    "below": {"parents": ["view"]},
    "by_name": {"sql": "select * from db.main.a"},
    "a_check": {"kind": "test", "parents": ["a"]},
    "other_check": {"kind": "test", "parents": ["a"]},
    "apart": {},
}
ALL = NODES.keys() - {"src"}


@pytest.mark.parametrize(
    ("edit", "given_to_dbt"),
    [
        ({"below": {"sql": "select 2"}}, {"below"}),
        ({"a": {"sql": "select 2"}}, ALL - {"apart"}),
        # A test that fails holds back what is built on its model.
        ({"a_check": {"sql": "select 2"}}, {"a_check", "view", "below"}),
        ({"apart": {"post-hook": [{"sql": "grant select on {{ this }} to all"}]}}, {"apart"}),
        ({"apart": {"post-hook": [{"sql": "delete from db.main.src"}]}}, ALL),
        ({"apart": {"post-hook": [{"sql": "{{ clean_up() }}"}]}}, ALL),
        ({"apart": {"materialized": "custom"}}, ALL),
    ],
)
def test_what_reaches_dbt(edit, given_to_dbt):
    bench = Bench(NODES)
    # The first run builds `by_name` before the table that it reads.
    for _ in range(2):
        bench.run({})
    bench.apply({"edit": edit})
    bench.run({})
    assert ALL - bench.pruned == given_to_dbt
