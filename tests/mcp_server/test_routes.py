"""Which joins a plan takes and how it spells them, on tables made up here."""

import re

import pytest

from ods_engine.features.agent.join_paths import has_keyless_detour, route, shortcuts
from ods_engine.features.agent.query_writer import write_query
from ods_engine.features.agent.tables import JoinableTable, JoinKey, JoinStep, connect
from ods_engine.lineage.graph import Dataset


def linked(links, key_basis="tested"):
    """Each table is a letter with the key `id`. A link is `from.column>to:basis`."""
    tables = {
        name: JoinableTable(
            Dataset(name, name, "model", (name,)),
            "table",
            None,
            name,
            {},
            [JoinKey(("id",), key_basis)],
        )
        for name in "abcd"
    }
    for link in links.split():
        ours, column, theirs, basis = re.split(r"[.>:]", link)
        connect(JoinStep(tables[ours], tables[theirs], ((column, "id"),), basis, (), True))
    return tables


def plan(links, wanted, dialect="duckdb", key_basis="tested"):
    tables = linked(links, key_basis)
    chosen = [tables[name] for name in wanted]
    return write_query(chosen, route(chosen, tables.values()), [], dialect)


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ("a.x>b:joined a.y>b:tested", ["b.id = a.y"]),
        ("a.x>b:joined a.y>c:tested c.z>b:declared", ["c.id = a.y", "b.id = c.z"]),
        # Both refer to c, which doesn't relate them as the project's own join does.
        ("a.x>b:joined a.y>c:tested b.z>c:tested", ["b.id = a.x"]),
        (
            "a.x>b:inferred a.y>c:joined c.z>d:joined d.w>b:joined",
            ["c.id = a.y", "d.id = c.z", "b.id = d.w"],
        ),
    ],
)
def test_the_most_trusted_way_wins(links, expected):
    assert [join.on[0].replace('"', "") for join in plan(links, "ab").joins] == expected


def test_a_whole_key_by_name_is_guessed_before_a_detour_on_no_keys():
    tables = linked("a.x>c:joined b.y>c:joined")
    a, b, c, _ = tables.values()
    b.keys, c.keys = [JoinKey(("person", "source"), "tested")], []
    assert has_keyless_detour([a, b], route([a, b], tables.values()))
    a.columns = dict.fromkeys(["person"])
    assert shortcuts([a, b]) == []
    a.columns = dict.fromkeys(["person", "source"])
    (step,) = route([a, b], tables.values(), shortcuts([a, b]))
    assert (step.end_columns, step.basis) == (["person", "source"], "inferred")


@pytest.mark.parametrize(
    ("links", "is_warned"),
    [
        ("a.x>b:tested a.y>c:tested c.z>b:tested", True),
        ("a.x>b:joined a.y>c:joined c.z>b:joined", True),
        ("a.x>b:tested a.y>c:joined c.z>b:tested", False),
        ("a.x>b:tested a.y>c:inferred c.z>b:tested", False),
        ("a.x>b:tested a.y>c:tested b.z>c:tested", False),
    ],
)
def test_another_path_is_named_if_it_is_as_trusted_and_adds_no_row(links, is_warned):
    warnings = plan(links, "ab").warnings
    assert ["a.y = c.id, then c.z = b.id" in each for each in warnings] == [True] * is_warned


def test_a_guessed_key_silences_no_warning():
    assert not plan("a.x>b:tested", "ab").warnings
    assert "may repeat rows of `a`" in plan("a.x>b:tested", "ab", key_basis="inferred").warnings[0]


@pytest.mark.parametrize(
    ("dialect", "condition"),
    [
        ("postgres", '"b"."id" = "a"."Or`d""er"'),
        ("snowflake", '"B"."id" = "A"."Or`d""er"'),
        ("databricks", '`b`.`id` = `a`.`Or``d"er`'),
        ("", '"b"."id" = "a"."Or`d""er"'),
    ],
)
def test_names_are_quoted_for_the_dialect(dialect, condition):
    assert plan('a.Or`d"er>b:tested', "ab", dialect).joins[0].on == [condition]
