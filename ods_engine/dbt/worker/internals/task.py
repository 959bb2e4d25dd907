"""dbt after its parse: the selection, the queue and where refs point."""

from __future__ import annotations

import copy
from datetime import datetime, timezone
from typing import Any

from dbt import selected_resources, tracking
from dbt.context.providers import generate_runtime_macro_context
from dbt.graph import Graph, GraphQueue
from dbt.parser.manifest import write_manifest

from .. import offline
from ..protocol import OfflineNode
from .node import RunnerNode
from .probes import ProbeRunner
from .statements import StatementLog, logging_to, watch_adapter
from .writes import WRITES_WHILE_COMPILING, compiling, only_reads


class ParsedTask(ProbeRunner):
    """Wraps dbt's task, which is the command as a whole, once the project is parsed."""

    def __init__(self, task: Any) -> None:
        super().__init__(task.config)
        self._task = task
        self.manifest = task.manifest
        self._has_compiled = False
        self._own_places: dict[str, dict[str, Any]] = {}
        self._other_places: dict[str, dict[str, Any]] = {}
        execute = self._adapter.execute

        def noting_writes(sql: str, *args: Any, **kwargs: Any) -> Any:
            if getattr(compiling, "wrote", True) is False and not only_reads(sql):
                compiling.wrote = True
            if getattr(compiling, "is_dry", False) and not only_reads(sql):
                raise RuntimeError("a dry run must not write")
            others = (place["relation_name"] for place in self._other_places.values())
            is_compiling = getattr(compiling, "is_on", False)
            if is_compiling and any(name in sql for name in others) and not only_reads(sql):
                raise RuntimeError("compiling it may write to a parent in another target")
            return execute(sql, *args, **kwargs)

        self._adapter.execute = noting_writes
        watch_adapter(self._adapter)
        _narrow_lookups(self._adapter)

    def selected(self) -> list[str]:
        """Returns the ids that dbt selected, and gives probes the project's macros."""
        task = self._task
        selected = {*task.job_queue.get_selected_nodes(), *getattr(task, "selected_unit_tests", ())}
        # An error in making the context shows now, while falling back is still possible.
        macro = task.manifest.macros["macro.dbt.run_query"]
        self._probe_context = generate_runtime_macro_context(
            macro, task.config, task.manifest, task.config.project_name
        )
        return sorted(selected)

    def write_manifest(self, path: str) -> None:
        """Writes the manifest to this path."""
        self._task.manifest.write(path)

    def defer(self, places: dict[str, dict[str, Any]]) -> None:
        """Points the refs to these nodes at other relations, and remembers their own."""
        find = self._task.manifest.expect
        self._other_places = places
        self._own_places = {
            node_id: {name: getattr(find(node_id), name) for name in place}
            for node_id, place in places.items()
        }
        self.point_refs(away=True)

    def point_refs(self, away: bool) -> None:
        """Points deferred refs at the other target, or back.

        Only nodes may see another target's relations: run hooks and artifacts never do.
        """
        for node_id, place in (self._other_places if away else self._own_places).items():
            for name, value in place.items():
                setattr(self._task.manifest.expect(node_id), name, value)

    def rearrange(self, drop: set[str], settled: set[str], edges: list[list[str]]) -> None:
        """Leaves nodes out, and orders others. A new edge never makes a failure skip more.

        `settled` nodes stay in Jinja's `selected_resources`, and have no parent that will run.
        """
        task = self._task
        if getattr(task.args, "defer", False):
            # From here on, dbt's own --defer points the refs.
            self._own_places, self._other_places = {}, {}
        if not drop and not settled and not edges:
            return
        selected = set(task.job_queue.get_selected_nodes()) - drop
        selected_resources.set_selected_resources(selected)
        selected = selected - settled
        graph = task.job_queue.graph
        if drop or edges:
            graph = task.graph.graph.copy()
            for parent, child in edges:
                if parent not in Graph(graph).descendants(child, None):
                    graph.add_edge(parent, child)
            graph = Graph(graph).get_subset_graph(selected).graph
        task.job_queue = GraphQueue(graph.subgraph(selected).copy(), task.manifest, selected)
        task._flattened_nodes = [n for n in task._flattened_nodes if n.unique_id in selected]
        if hasattr(task, "selected_unit_tests"):
            task.selected_unit_tests -= drop | settled
            task.build_model_to_unit_test_map(task.selected_unit_tests)
        task.num_nodes = sum(not node.is_ephemeral_model for node in task._flattened_nodes)

    def compile(self, node_id: str, timeless: bool) -> dict[str, Any]:
        """Compiles one node as the build would, without running it or letting it write."""
        task = self._task
        runner = task.get_runner(task.manifest.nodes[node_id])
        compiling.wrote, compiling.is_dry, self._has_compiled = False, True, True
        compiling.log = StatementLog(self._adapter.type())
        try:
            with self._adapter.connection_named(node_id, runner.node):
                with logging_to(compiling.log):
                    compiled = runner.compile(task.manifest)
                return RunnerNode(runner, task.manifest).render(compiled, timeless)
        except Exception:
            if compiling.wrote:
                return {"problem": WRITES_WHILE_COMPILING}
            raise
        finally:
            compiling.is_dry = False

    def preview(self, node_id: str, timeless: bool = False) -> dict[str, Any]:
        """Compiles a node that the run has yet to reach, and leaves no trace of that in dbt."""
        task, nodes = self._task, self._task.manifest.nodes
        originals, pending = {}, [node_id]
        while pending:
            node = nodes[pending.pop()]
            originals[node.unique_id] = node
            parents = (nodes.get(parent) for parent in node.depends_on.nodes)
            pending += [
                parent.unique_id
                for parent in parents
                if parent and parent.is_ephemeral_model and parent.unique_id not in originals
            ]
        run_count, has_compiled = task.run_count, self._has_compiled
        nodes.update(copy.deepcopy(originals))
        try:
            return self.compile(node_id, timeless)
        finally:
            nodes.update(originals)
            task.run_count, self._has_compiled = run_count, has_compiled

    def preview_offline(self, node_id: str, exists: bool, timeless: bool) -> dict[str, Any] | None:
        """Previews a node as a run that started now would, if that takes no connection."""
        adapter, node = self._adapter, self.manifest.nodes[node_id]
        look_up, own = adapter.get_relation, (node.database, node.schema, node.alias)

        def get_relation(database: str, schema: str, identifier: str, **more: Any) -> Any:
            """`is_incremental()` asks this, and the engine knows the answer."""
            if (database, schema, identifier) != own or node.config.materialized != "incremental":
                return look_up(database, schema, identifier, **more)
            relation = adapter.Relation.create_from(self._task.config, node)
            return relation.incorporate(type="table") if exists else None

        if tracking.active_user is not None:
            tracking.active_user.run_started_at = datetime.now(timezone.utc)
        adapter.get_relation = get_relation
        offline.refusals.clear()
        try:
            # Its trace would lack the lookup that was answered here.
            fields = self.preview(node_id, timeless) | {"trace": None}
        except Exception as error:
            fields = {"error": str(error) or type(error).__name__}
        finally:
            adapter.get_relation = look_up
        return None if offline.refusals else fields

    def render_draft(self, node_id: str, code: str, is_incremental: bool) -> str | None:
        """Renders code that a node may get, if that takes no connection."""
        runner = self._task.get_runner(self.manifest.nodes[node_id])
        offline.refusals.clear()
        with self._adapter.connection_named(node_id, runner.node):
            sql = RunnerNode(runner, self.manifest).render_draft(code, is_incremental)
        return None if offline.refusals else sql

    def compile_offline(self) -> dict[str, OfflineNode]:
        """Compiles the whole project without a connection."""
        compiler = getattr(self._task, "compiler", None) or self._adapter.get_compiler()
        return offline.compile_all(self._adapter, compiler, self.manifest)

    def close(self) -> None:
        """Writes the manifest if a node was compiled, and closes dbt's connections."""
        self.point_refs(away=False)
        if self._has_compiled:
            write_manifest(self._task.manifest, self._task.config.project_target_path)
        super().close()


def _narrow_lookups(adapter: Any) -> None:
    """dbt compares each name with a whole schema's relations, slowly, several times for a node."""
    match = adapter._make_match

    def match_few(relations: Any, database: str, schema: str, identifier: str | None) -> Any:
        # dbt ignores no more than case and quotes, so this leaves it every near match too.
        name = (identifier or "").lower().strip("\"`'[]")
        alike = [each for each in relations if name in (each.identifier or "").lower()]
        return match(alike, database, schema, identifier)

    adapter._make_match = match_few
