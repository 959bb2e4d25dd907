"""What a run asks the warehouse for the health checks, beyond what planning has seen."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from ods_engine.digests import digest
from ods_engine.health.freshness import (
    NEVER,
    is_credible,
    last_load,
    passed_threshold,
    span,
    thresholds,
)
from ods_engine.health.keeping import Look, NullCount, next_state
from ods_engine.project.artifacts import parse_time
from ods_engine.project.graph import Node, loaded_at
from ods_engine.store.measurements import SourceState, Watch
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Connection, Failure

if TYPE_CHECKING:
    from ods_engine.runs.workspace import Workspace


def look_at_sources(
    workspace: "Workspace", connection: Connection, watch: Watch, *, is_wanted_now: bool
) -> dict[str, Look]:
    """By record key. `is_wanted_now` says that an alert or a hold will rest on the answer."""
    project, looks = workspace.project, {}
    to_ask: dict[str, Node] = {}
    world = workspace.world
    versions = {each.source: each.version for each in workspace.source_versions}
    for source in project.of_kind("source") if world.measures_sources else ():
        seen = world.observations.get(key := source.key or "")
        if seen is None or not seen.exists or source.relation is None:
            continue
        if source.id not in versions:  # It is read through a view that was not selected.
            versions[source.id] = world.contents_version(source.relation).data
        # A loaded_at_query can read another table, which moves by itself.
        is_own = (loaded_at(source) or ("field",))[0] == "field"
        look = Look(seen.seen_at, versions[source.id], row_count(workspace, source), None, is_own)
        if seen.loaded_at is not None:
            look = replace(look, loaded_at=_load_time(seen.loaded_at))
        elif _needs_load_time(source, watch.sources.get(key), look, is_wanted_now):
            to_ask[key] = source
        looks[key] = look
    asked = {key: probe for key, source in to_ask.items() if (probe := probes.newest_row(source))}
    answers = connection.ask([*asked.values()]) if asked else []
    for key, answer in zip(asked, answers, strict=True):
        if isinstance(answer, Failure):
            label = project.label(to_ask[key])
            workspace.context.warn(f"couldn't read how fresh {label} is: {answer.message}")
        elif answer:
            looks[key] = replace(looks[key], loaded_at=_load_time(answer[0][0] or "none"))
    for key, look in looks.items():
        if look.loaded_at and not is_credible(look.loaded_at, look.at):
            label = project.label(project.sources_by_key[key])
            workspace.context.warn(f"{label} has a load time in the future, which is ignored")
    return {key: look for key, look in looks.items() if look.version or look.loaded_at}


def row_count(workspace: "Workspace", node: Node) -> int | None:
    seen = workspace.world.observations.get(node.key or "")
    if seen is None or node.relation is None:
        return None
    if seen.rows is not None:
        return seen.rows
    if seen.loaded_rows is not None and seen.loaded_rows.isdecimal():
        return int(seen.loaded_rows)
    return workspace.observer.listed_rows(node.relation)


def held_back(workspace: "Workspace", watch: Watch, looks: dict[str, Look]) -> dict[str, str]:
    """By id, the selected nodes and tests downstream of a source past `error_after`, with why."""
    project = workspace.project
    held: dict[str, str] = {}
    for source, why in _stale_sources(workspace, watch, looks):
        below = project.descendants([source.id])
        # The source's own tests still run: they may say what is wrong with it.
        readers = [
            node.id
            for node in workspace.nodes
            if node.id in below and (not node.is_test or below.intersection(node.parents))
        ]
        if readers:
            workspace.context.warn(f"{why}, so nothing that reads it is built")
        held |= dict.fromkeys(readers, why)
    return held


def count_nulls(
    workspace: "Workspace", connection: Connection, watch: Watch, versions: dict[str, str | None]
) -> dict[str, NullCount]:
    """`versions` has, by id, the data version of each node that the run has left current."""
    from ods_engine.health.anomalies import named_columns, watched_patterns  # Seldom needed.
    from ods_engine.health.settings import health_settings
    from ods_engine.warehouses.null_rates import null_rates_probe, read_null_rates
    from ods_engine.warehouses.observer import DEFAULT_SCAN_BUDGET_ROWS

    project, context = workspace.project, workspace.context
    health = health_settings(context.settings.config)
    budget = context.settings.option("state.scan_budget_rows", DEFAULT_SCAN_BUDGET_ROWS)
    wanted: list[tuple[Node, list[str], str]] = []
    found = {}
    for node in project.in_order(versions):
        patterns = watched_patterns(health, project, node)
        seen = workspace.world.observations.get(node.key or "") if patterns else None
        columns = named_columns(dict(seen.columns), patterns) if seen else []
        counted = digest(versions[node.id] or context.run_id, columns)
        mark = watch.counted.get(node.key or "")
        if columns and (mark is None or mark.note != counted):
            wanted.append((node, columns, counted))
        elif seen and not columns:
            found[str(node.key)] = NullCount(None, {}, "none of the watched columns was found")
    real_name = context.hidden_names.real_name
    asked = [
        null_rates_probe(
            node.raw["relation_name"], [*map(real_name, columns)], project.dialect, budget + 1
        )
        for node, columns, _ in wanted
    ]
    answers = connection.ask(asked) if asked else []
    for (node, watched, counted), answer in zip(wanted, answers, strict=True):
        if isinstance(answer, Failure):
            count = NullCount(None, {}, answer.message)
        else:
            rows, rates = read_null_rates(answer[0], watched)
            count = NullCount(counted, rates, None if rows else "it has no rows")
            if rows > budget:  # The rows that were read are likely to be its oldest.
                count = NullCount(counted, {}, "it has more rows than state.scan_budget_rows")
        if count.problem:
            context.warn(f"couldn't count the nulls of {project.label(node)}: {count.problem}")
        found[str(node.key)] = count
    return found


def _needs_load_time(
    source: Node, state: SourceState | None, look: Look, is_wanted_now: bool
) -> bool:
    """A source that hasn't moved still has the load time that was read before."""
    if loaded_at(source) is None or not thresholds(source):
        return False
    if state is None or look.version is None or look.version != state.version:
        return True
    return state.loaded_at is None or (is_wanted_now and not look.confirms_load_time)


def _load_time(text: str) -> datetime | None:
    if text == "none":
        return NEVER
    with suppress(ValueError, OverflowError):
        return parse_time(text)
    return None


def _stale_sources(
    workspace: "Workspace", watch: Watch, looks: dict[str, Look]
) -> Iterator[tuple[Node, str]]:
    """Only on what this run saw or was given. A source of unknown age holds nothing back."""
    for source in workspace.project.of_kind("source"):
        look = looks.get(source.key or "")
        state = next_state(watch.sources.get(source.key or ""), look) if look else None
        load = last_load(source, state, workspace.world.freshness)
        if load is not None and passed_threshold(source, load) == "error_after":
            limit = span(thresholds(source)["error_after"])
            yield source, f"{workspace.project.label(source)} {load.in_words} (error_after {limit})"
