"""Reads the facts about a connection as a whole: its date, settings and functions."""

from collections import defaultdict
from collections.abc import Sequence

from ods_engine.models.observations import Function, WarehouseSession
from ods_engine.sql.reads import merge_reads
from ods_engine.warehouses import probes
from ods_engine.warehouses.catalog import CatalogWarehouse
from ods_engine.warehouses.probe_context import ProbeContext
from ods_engine.warehouses.probes import Answer


def session_probes(warehouse: CatalogWarehouse | None) -> list[str]:
    """Lists the probes for `read_session`. Without a catalog, only the date is asked."""
    if warehouse is None:
        return [probes.query("select current_date as today")]
    return [probe for probe in (warehouse.session_probe, warehouse.functions_probe) if probe]


def read_session(context: ProbeContext, answers: Sequence[Answer]) -> WarehouseSession:
    """Turns the answers to `session_probes` into a session."""
    warehouse = context.warehouse
    rows = context.rows(answers[0], "read the warehouse's date")
    if warehouse is None:
        return WarehouseSession(date=rows[0][0] if rows else None)
    can_list = warehouse.functions_probe is not None
    session = warehouse.read_session(rows) if rows else WarehouseSession(has_catalog=can_list)
    functions = _functions(context, warehouse, answers[1]) if session.has_catalog else None
    return warehouse.with_facts(session).model_copy(update={"functions": functions})


def _functions(
    context: ProbeContext, warehouse: CatalogWarehouse, answer: Answer
) -> dict[str, Function] | None:
    rows = context.rows(answer, "list the warehouse's functions")
    if rows is None:
        return None
    overloads: defaultdict[str, list[Function]] = defaultdict(list)
    for name, function in warehouse.read_functions(rows):
        overloads[name].append(function)
    return {
        name: Function(
            definition=context.digest(sorted(each.definition for each in group)),
            reads=merge_reads(each.reads for each in group),
        )
        for name, group in overloads.items()
    }
