"""Makes joins on composite keys whole, since a `relationships` test names only one column."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from ods_engine.features.agent.tables import JoinableTable, JoinStep, connect


def make_keys_whole(tables: Collection[JoinableTable]) -> None:
    """Merges the references to the parts of one key, and drops a part where the whole is known."""
    for whole in [each for table in tables for each in _merged(table)]:
        connect(whole)
    for table in tables:
        parts = {step for steps in _by_end(table).values() for step in _parts(steps)}
        table.steps = [step for step in table.steps if step not in parts]


def guess_whole(step: JoinStep) -> JoinStep:
    """Completes a join on part of a key with columns of the same names, if there are any."""
    if step.cardinality != "unknown":
        return step
    for way in (step, step.back):
        for key in way.end.known_keys:
            rest = [name for name in key.columns if name not in way.end_columns]
            unused = way.start.columns.keys() - way.start_columns
            if len(rest) < len(key.columns) and unused.issuperset(rest):
                why = f"`{way.start.name}` also has {', '.join(rest)}, of `{way.end.name}`'s key"
                pairs = (*way.pairs, *((name, name) for name in rest))
                whole = replace(way, pairs=pairs, basis="inferred", evidence=(why, *way.evidence))
                return whole if way is step else whole.back
    return step


def _by_end(table: JoinableTable) -> dict[JoinableTable, list[JoinStep]]:
    grouped: defaultdict[JoinableTable, list[JoinStep]] = defaultdict(list)
    for step in table.steps:
        grouped[step.end].append(step)
    return grouped


def _merged(table: JoinableTable) -> Iterator[JoinStep]:
    for end, steps in _by_end(table).items():
        loose = [s for s in steps if s.is_reference and s.is_stated and s.repeats_start]
        for key in end.known_keys:
            parts = [step for step in loose if set(step.end_columns) < set(key.columns)]
            pairs = [pair for step in parts for pair in step.pairs]
            # With two references to one column, nothing says which goes with the others.
            if sorted(theirs for _, theirs in pairs) != sorted(key.columns):
                continue
            pairs.sort(key=lambda pair: key.columns.index(pair[1]))
            if not any(step.is_stated and set(step.pairs) == set(pairs) for step in steps):
                basis = "declared" if all(s.basis == "declared" for s in parts) else "tested"
                evidence = tuple(each for step in parts for each in step.evidence)
                yield JoinStep(table, end, tuple(pairs), basis, evidence, is_reference=True)


def _parts(steps: Collection[JoinStep]) -> Iterator[JoinStep]:
    """Those that another of `steps` holds, and betters."""
    for step in steps:
        for other in steps:
            is_wider = set(step.pairs) < set(other.pairs) and other.is_guess <= step.is_guess
            is_part = is_wider and step.cardinality == "unknown" != other.cardinality
            is_same = set(step.pairs) == set(other.pairs) and other.is_stated > step.is_stated
            if is_part or is_same:
                yield step
