"""Plays the events of a run to the translator, over a manifest written by hand."""

import uuid
from datetime import UTC, datetime, timedelta

from ods_engine.features.openlineage.events import RunIdentity, Translator
from ods_engine.features.openlineage.node_snapshots import snapshot_node
from ods_engine.models.observations import Observation, WarehouseSession
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.manifest import project_from_manifest
from ods_engine.redaction import Redactor
from ods_engine.results.events import CheckFinished, NodeFinished, NodeStarted
from ods_engine.results.plan import PlanEntry, Reason
from ods_engine.results.run import CheckRun, NodeStats
from ods_engine.sql.reads import query_reads

POSTGRES = {"type": "postgres", "host": "db.example", "port": "5432"}


def node(node_id, parents=(), *, table=None, database="db", schema="main", **raw):
    kind, *_, name = node_id.split(".")
    table = table or name
    place = {
        "database": database,
        "schema": schema,
        "identifier" if kind == "source" else "alias": table,
        "relation_name": ".".join(f'"{part}"' for part in (database, schema, table) if part),
    }
    base = {"resource_type": kind, "name": name, "depends_on": {"nodes": list(parents)}}
    return node_id, base | ({} if kind.endswith("test") else place) | raw


class Script:
    def __init__(self, *nodes, target=POSTGRES, cli_vars=None, env=None, **identity):
        metadata = {"project_name": "p", "adapter_type": target["type"], "dbt_version": "1.11.0"}
        self.project = project_from_manifest({"metadata": metadata, "nodes": dict(nodes)})
        session = WarehouseSession(database="db", search_path=(("db", "main"),))
        self.warehouse_state = WarehouseState(self.project, {}, checked=True, session=session)
        self.now = datetime(2026, 3, 1, tzinfo=UTC)
        self.run_id = str(uuid.uuid4())
        run = RunIdentity(self.run_id, "build", self.now, **identity)
        self.translator = Translator(run, Redactor(cli_vars or {}, env or {}))
        selected = list(self.project.nodes.values())
        self.events = list(self.translator.open(self.project, target, "p/dev", selected))

    def table(self, key, *columns):
        """Has the warehouse describe a relation."""
        typed = tuple((column, "text") for column in columns)
        self.warehouse_state.observations[key] = Observation(
            kind="table", seen_at=self.now, columns=typed
        )

    def start(self, node_id, sql=None):
        event = self._event(NodeStarted, node=node_id, name=node_id)
        self.events += self.translator.node_started(event, self._snapshot(node_id, sql))

    def finish(self, node_id, status="success", sql=None, **stats):
        event = self._event(
            NodeFinished,
            node=node_id,
            name=node_id,
            stats=NodeStats(status=status, **stats),
            decision=decision(node_id, reused=status == "reused"),
            data_version="v1",
        )
        self.events += self.translator.node_finished(event, self._snapshot(node_id, sql))

    def build(self, node_id, sql=None, **stats):
        self.start(node_id, sql)
        self.finish(node_id, **stats)

    def check(self, node_id, status, **result):
        test = self.project.nodes[node_id]
        run = CheckRun(
            check=test.public_id,
            name=self.project.label(test),
            tested=list(test.parents),
            status=status,
            **result,
        )
        snapshots = {parent: self._snapshot(parent, None) for parent in test.parents}
        event = self._event(CheckFinished, node=node_id, result=run)
        self.events += self.translator.check_finished(event, snapshots)

    def close(self, outcome="succeeded", problem=None):
        self.events += self.translator.close(self._tick(), outcome, problem, "p")
        return self.events

    def _snapshot(self, node_id, sql):
        tables = query_reads(sql, self.project.dialect).tables if sql else ()
        return snapshot_node(
            self.warehouse_state, self.project.nodes[node_id], tables, sql, decision(node_id)
        )

    def _event(self, kind, **fields):
        return kind(run_id=self.run_id, scope="p/dev", at=self._tick(), **fields)

    def _tick(self):
        self.now += timedelta(seconds=1)
        return self.now


def decision(node_id, reused=False):
    action, code = ("reuse", "unchanged") if reused else ("build", "code_changed")
    reasons = [Reason(code=code, message="because")]
    return PlanEntry(node=node_id, name=node_id, kind="model", action=action, reasons=reasons)


def plain_run(*models):
    """The events of a run that builds these models, each from one source."""
    ids = [f"model.p.{name}" for name in models]
    script = Script(node("source.p.s.t"), *(node(each, ["source.p.s.t"]) for each in ids))
    script.table("db.main.t", "id")
    for each in ids:
        script.build(each, "select id from db.main.t")
    script.close()
    return script
