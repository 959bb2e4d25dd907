"""Faults to plant in ODS, to count the histories that catch each.

Each replaces one function of the engine, and is given the real one as its first argument.
"""

from dataclasses import replace
from pkgutil import resolve_name
from unittest.mock import patch

from ods_engine.planning.records import Step


def _ignore_column_versions(consume, offer, use):
    return _with_parts(consume(offer, use), columns={})


def _ignore_row_set(consume, offer, use):
    return _with_parts(consume(offer, use), rows="")


def _with_parts(consumed, **blanks):
    parts = consumed.parts and replace(consumed.parts, **blanks)
    return replace(consumed, parts=parts)


def _ignore_row_logic(derive, offers, flow, salt=None):
    return derive(offers, flow.model_copy(update={"rows": Step("", (), flow.rows.repeats)}), salt)


def _ignore_indirect_columns(consume, offers, names, flow):
    if flow is None:
        return consume(offers, names, flow)
    inputs = [each for step in flow.columns.values() for each in step.inputs]
    selected = {(place, column) for place, column, is_direct in inputs if is_direct}
    uses = {
        key: replace(use, columns=[c for c in use.columns if (place, c) in selected])
        for place, (key, use) in enumerate(flow.uses.items())
    }
    return consume(offers, names, flow.model_copy(update={"uses": uses}))


def _ignore_column_list(consume, offer, use):
    return consume(offer, use and replace(use, needs_list=False, captures=()))


def _ignore_source_versions(version, walk, key, seen):
    return replace(version(walk, key, seen), data="the same")


def _trust_relations(state, world, name, record):
    state(world, name, record)
    return "intact"


def _clone_without_comparing(*_):
    return True


#: By name: the function under `ods_engine.planning`, and what takes its place.
FAULTS = {
    "column-versions": ("offers._consume", _ignore_column_versions),
    "indirect-columns": ("offers.Offers.consume", _ignore_indirect_columns),
    "column-list": ("offers._consume", _ignore_column_list),
    "row-set": ("offers._consume", _ignore_row_set),
    "row-logic": ("offers.Offers.derive", _ignore_row_logic),
    "source-versions": ("world._Walk._outside_version", _ignore_source_versions),
    "relations": ("world.World.relation_state", _trust_relations),
    "clone-inputs": ("cloning._read_the_same", _clone_without_comparing),
}
#: Hashing what a build left makes up for these, so they are planted without early cutoff.
HIDDEN_BY_HASHES = ("row-logic",)


def planted(name):
    """A context in which this process's ODS has the fault."""
    place, faulty = FAULTS[name]
    target = f"ods_engine.planning.{place}"
    real = resolve_name(target)
    return patch(target, lambda *args, **options: faulty(real, *args, **options))
