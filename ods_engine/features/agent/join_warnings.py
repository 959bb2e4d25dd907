"""Says where some joins repeat rows, or may not be the ones meant."""

from collections.abc import Iterator, Sequence

from ods_engine.features.agent.join_paths import is_taken, leading_to, spare_paths, ways
from ods_engine.features.agent.tables import JoinableTable, JoinStep


def rows_repeat(table: JoinableTable, steps: Sequence[JoinStep]) -> bool:
    """Whether any join, seen from this table, leads to several rows."""
    behind = leading_to(table, steps)
    return any(step.repeats_end if step in behind else step.repeats_start for step in steps)


def alternatives(step: JoinStep, steps: Sequence[JoinStep]) -> list[JoinStep]:
    """Lists the other joins between a step's tables that `steps` don't take.

    A guess is no alternative to what is known.
    """
    spare = (other for other in ways(step.start, step.end) if not is_taken(other, steps))
    return [other for other in spare if other.is_guess <= step.is_guess]


def join_warnings(wanted: Sequence[JoinableTable], steps: Sequence[JoinStep]) -> Iterator[str]:
    """Yields a warning for each way in which the joins may repeat rows or be the wrong ones."""
    for step in steps:
        yield from _of_step(step, steps)
    yield from _of_chasms(steps)
    for table in wanted[1:]:
        yield from _of_other_paths(table, wanted[0], steps)
    if not wanted[0].known_keys:
        yield f"`{wanted[0].name}` has no known key, so its own rows may hold duplicates"
    arrivals = [(step.end, step.end_columns) for step in steps]
    for table, columns in [(wanted[0], wanted[0].grain.columns), *arrivals]:
        yield from table.faults
        if table.dataset.kind == "snapshot":
            yield f"`{table.name}` is a snapshot, with a row for each version; filter to one"
        elif table.is_only_assumed_unique_on(columns):
            yield (
                f"only its `unique_key` config says that `{table.name}` has one row per "
                f"{' and '.join(columns)}; dbt doesn't check that, so rows may repeat"
            )


def _of_step(step: JoinStep, steps: Sequence[JoinStep]) -> Iterator[str]:
    start, end = f"`{step.start.name}`", f"`{step.end.name}`"
    on = ", ".join(step.end_columns)
    if step.cardinality == "one-to-many":
        yield (
            f"joining {end} repeats rows of {start}: each can match several on {on}; "
            f"aggregate {end} in a subquery first to keep one row for each"
        )
    elif step.cardinality == "unknown":
        keys = (key.columns for key in step.end.known_keys)
        wider = next((key for key in keys if set(key) & set(step.end_columns)), None)
        detail = f", and is only part of the key of {end} ({', '.join(wider)})" if wider else ""
        yield (
            f"joining {end} may repeat rows of {start}: {on} is a known key of neither{detail}; "
            "count the rows before and after the join"
        )
    if step.is_guess:
        yield f"the join of {end} to {start} on {on} is a guess from names"
    if alternatives(step, steps):
        yield (
            f"{end} joins {start} in more than one way; see `alternatives` if {_spelt(step)} "
            "isn't meant"
        )


def _of_chasms(steps: Sequence[JoinStep]) -> Iterator[str]:
    """Two tables that each have several rows for one row of a third."""
    repeating = [step for step in steps if step.repeats_start]
    for step in repeating:
        behind = (s for s in leading_to(step.start, steps) if s.cardinality != "one-to-one")
        if (before := next(behind, None)) and before.cardinality == "many-to-one":
            yield (
                f"`{before.start.name}` and `{step.end.name}` are linked only by sharing a row of "
                f"`{before.end.name}`, so they multiply each other and sums of both come out too "
                "large; check that this is what the question means"
            )
    inner = {each for step in repeating for each in leading_to(step.start, steps)}
    branches = [f"`{step.end.name}`" for step in repeating if step not in inner]
    if len(branches) > 1:
        yield (
            f"{' and '.join(branches)} are separate branches that can each have several rows, so "
            "they multiply each other and their sums come out too large; aggregate each in a "
            "subquery of its own before joining"
        )


def _of_other_paths(
    table: JoinableTable, base: JoinableTable, steps: Sequence[JoinStep]
) -> Iterator[str]:
    """Such as an order's country by its customer and by its depot. It names the best one only."""
    taken = leading_to(table, steps)

    def is_rival(path: Sequence[JoinStep]) -> bool:
        start = path[0].start
        is_alternative = len(path) == 1 and start is taken[0].start
        is_beyond = start is table or taken[0] in leading_to(start, steps)
        is_as_good = all(step.is_stated for step in path) >= all(step.is_stated for step in taken)
        is_lookup = not any(step.repeats_start for step in path)
        return is_lookup and is_as_good and not is_alternative and not is_beyond

    if rival := next(filter(is_rival, spare_paths(table, base, steps)), None):
        yield (
            f"`{table.name}` is joined from `{taken[0].start.name}`, but another path can give "
            f"other rows: {', then '.join(map(_spelt, rival))}; name `{table.dataset.name}` once "
            "more in `entities` to have both"
        )


def _spelt(step: JoinStep) -> str:
    return " and ".join(f"{step.start.name}.{a} = {step.end.name}.{b}" for a, b in step.pairs)
