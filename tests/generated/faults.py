"""Faults to plant in ODS, to count the histories that catch each.

Each replaces one function of the engine, and is given the real one as its first argument.
"""

from dataclasses import replace
from pkgutil import resolve_name
from unittest.mock import patch

from ods_engine.models.observations import Function
from ods_engine.models.records import ColumnLogic
from ods_engine.planning.policies import uses_dbt_state
from ods_engine.sql.reads import Reads


def _ignore_column_versions(consume, offer, use):
    return _with_parts(consume(offer, use), columns={})


def _ignore_row_set(consume, offer, use):
    return _with_parts(consume(offer, use), rows="")


def _with_parts(consumed, **blanks):
    parts = consumed.parts and replace(consumed.parts, **blanks)
    return replace(consumed, parts=parts)


def _ignore_row_logic(derive, input_versions, flow, salt=None):
    return derive(
        input_versions,
        flow.model_copy(update={"rows": ColumnLogic("", (), flow.rows.repeats)}),
        salt,
    )


def _ignore_indirect_columns(consume, input_versions, names, flow):
    if flow is None:
        return consume(input_versions, names, flow)
    inputs = [each for step in flow.columns.values() for each in step.inputs]
    selected = {(place, column) for place, column, is_direct in inputs if is_direct}
    uses = {
        key: replace(use, columns=[c for c in use.columns if (place, c) in selected])
        for place, (key, use) in enumerate(flow.uses.items())
    }
    return consume(input_versions, names, flow.model_copy(update={"uses": uses}))


def _ignore_column_list(consume, offer, use):
    return consume(offer, use and replace(use, needs_list=False, captures=()))


def _ignore_source_versions(version, walk, key, seen):
    return replace(version(walk, key, seen), data="the same")


def _trust_relations(state, world, name, record):
    state(world, name, record)
    return "intact"


def _clone_without_comparing(*_):
    return True


def _ignore_sent_statements(*_):
    return ()


def _assume_a_fixed_point(*_):
    return {}


def _take_any_time_for_a_stamp(stamp_columns, tree, instants):
    return stamp_columns(tree, instants) or ()


def _ignore_readers_of_stamps(*_):
    return None


def _spread_the_tolerance(facts, planner, node, *more):
    found = facts(planner, node, *more)
    if node.is_test or not uses_dbt_state(planner.project):
        return found
    return replace(found, policy=found.policy.model_copy(update={"lag_tolerance_secs": 2700}))


def _assume_a_declaration(*_):
    return True


def _list_only_plain_functions(read_functions, warehouse, rows):
    """Aggregates and operators lose what they are made of."""
    for name, function in read_functions(warehouse, rows):
        is_plain = " " not in name and not function.reads.functions
        yield name, function if is_plain else Function(definition="", reads=Reads())


def _keep_every_name(_, hidden_names, name):
    return name


#: By name: the function under `ods_engine`, and what takes its place.
FAULTS = {
    "column-versions": ("planning.input_versions._consume", _ignore_column_versions),
    "indirect-columns": ("planning.input_versions.InputVersions.consume", _ignore_indirect_columns),
    "column-list": ("planning.input_versions._consume", _ignore_column_list),
    "row-set": ("planning.input_versions._consume", _ignore_row_set),
    "row-logic": ("planning.input_versions.InputVersions.derive", _ignore_row_logic),
    "source-versions": ("planning.warehouse_state._Walk._outside_version", _ignore_source_versions),
    "relations": ("planning.warehouse_state.WarehouseState.relation_state", _trust_relations),
    "clone-inputs": ("planning.cloning._read_the_same", _clone_without_comparing),
    "statements": (
        "planning.sent_statements.SentStatementReader.statements",
        _ignore_sent_statements,
    ),
    "fixed-points": ("planning.record_builder.RecordBuilder._second_run", _assume_a_fixed_point),
    "clock": ("sql.clock.stamp_columns", _take_any_time_for_a_stamp),
    "used-stamps": ("planning.stamp_readers.StampReaders.use_of", _ignore_readers_of_stamps),
    "tolerance": ("planning.planner.Planner._facts", _spread_the_tolerance),
    "load-times": ("planning.declarations.Declarations.is_append_only", _assume_a_declaration),
    "unscanned-tables": (
        "planning.declarations.Declarations.has_no_other_writer",
        _assume_a_declaration,
    ),
    "postgres-objects": (
        "warehouses.adapters.postgres.Postgres.read_functions",
        _list_only_plain_functions,
    ),
    "column-names": ("redaction.column_names.HiddenNames.name", _keep_every_name),
}
#: Hashing what a build left makes up for these, so they are planted without early cutoff.
HIDDEN_BY_HASHES = ("row-logic",)


def planted(name):
    """A context in which this process's ODS has the fault."""
    place, faulty = FAULTS[name]
    target = f"ods_engine.{place}"
    real = resolve_name(target)
    return patch(target, lambda *args, **options: faulty(real, *args, **options))
