"""The tests that can be added as they stand: those of `ods erd validate`, and `not_null`s."""

from collections.abc import Iterator, Mapping

from ods_engine.features.agent.tables import JoinableTable
from ods_engine.features.erd.entity_graph import EntityGraph
from ods_engine.features.erd.snippets import Snippets
from ods_engine.results.agent import SuggestedTest
from ods_engine.utils.wording import listed


def suggest_tests(erd: EntityGraph, tables: Mapping[str, JoinableTable]) -> list[SuggestedTest]:
    """Lists the tests to add, each with its YAML.

    Guesses from names come after what the project shows, and plain join columns last.
    """
    claims, snippets = erd.claims, Snippets(erd.graph, erd.claims)
    # dbt refuses a second test of the same name, even if the first only warns.
    checked = {(c.node, name) for c in claims.all if c.kind == "not_null" for name in c.columns}
    ranked: list[tuple[int, SuggestedTest]] = []

    def suggest(
        rank: int, table: JoinableTable, column: str, test: str, reason: str, yaml: str
    ) -> None:
        key = table.dataset.id
        suggestion = SuggestedTest(
            model=table.name,
            model_id=key,
            column=column,
            test=test,
            reason=reason,
            yaml=yaml,
            file=snippets.file(key),
        )
        ranked.append((rank, suggestion))
        if "not_null" in test:
            checked.add((key, column))

    for gap in erd.gaps:
        table, column = tables[gap.entity], next(iter(gap.columns), "")
        if gap.yaml and gap.relationship:
            is_guess = gap.relationship.basis == "inferred"
            suggest(is_guess, table, column, "relationships", gap.message, gap.yaml)
        elif gap.yaml and not _surely_repeats(table, column):
            tests = [test for test in ("unique", "not_null") if f"- {test}\n" in gap.yaml]
            is_guess = not _is_referenced(table, column)
            suggest(is_guess, table, column, " + ".join(tests), gap.message, gap.yaml)
    for key, table in tables.items():
        for rank, column, reason in _nullable_columns(table):
            if (key, column) not in checked and not table.columns[column].not_null:
                yaml = snippets.tests(key, column, ["not_null"])
                suggest(rank, table, column, "not_null", reason, yaml)
    return [suggestion for _, suggestion in sorted(ranked, key=lambda each: each[0])]


def _surely_repeats(table: JoinableTable, column: str) -> bool:
    """Otherwise a key that holds it wouldn't need other columns. So `unique` would fail."""
    is_in_key = any(column in key.columns for key in table.known_keys)
    return is_in_key and not table.is_unique_on([column])


def _is_referenced(table: JoinableTable, column: str) -> bool:
    incoming = (step for step in table.steps if not step.is_reference and not step.is_guess)
    return any(step.start_columns == [column] for step in incoming)


def _nullable_columns(table: JoinableTable) -> Iterator[tuple[int, str, str]]:
    """(rank, column, why a null in it would matter)"""
    for key in table.known_keys[:1]:
        for name in key.columns:
            yield 0, name, f"{table.name} ({name}) is in a {key.basis} key, but may be null"
    for step in (step for step in table.steps if step.basis == "joined"):
        for name in step.start_columns:
            where = listed(step.evidence, 3)
            yield 2, name, f"{table.name} ({name}) is {where}, and a null matches no row"
