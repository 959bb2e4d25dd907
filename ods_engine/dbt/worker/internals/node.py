"""Renders, copies or stands in for one node."""

from __future__ import annotations

import copy
import ctypes
import threading
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from typing import Any, Callable

from dbt import tracking
from dbt.clients.jinja import MacroGenerator, get_rendered
from dbt.context.providers import generate_runtime_model_context
from dbt.task import run as run_task
from dbt.task.base import RunResult

from .. import cloning
from ..protocol import CopySource, SetResult
from .traces import take_trace, tracing
from .writes import WRITES_WHILE_COMPILING, GuardedAdapter, compiling, only_reads

try:
    from dbt.artifacts.schemas.results import RunStatus, TestStatus
except ImportError:  # dbt 1.7
    from dbt.contracts.results import RunStatus, TestStatus


_DRAFT_SECS = 5
_STILL_TIME = datetime(2000, 1, 1, tzinfo=timezone.utc)


class RunnerNode:
    """One node, as dbt's runner holds it."""

    def __init__(self, runner: Any, manifest: Any) -> None:
        self._runner = runner
        self._manifest = manifest
        self._node = node = runner.node
        self.id: str = node.unique_id
        self.is_skipped: bool = runner.skip
        self._is_sql = getattr(node, "language", None) == "sql"
        self._is_microbatch = type(runner).__name__ == "MicrobatchModelRunner"
        #: The ephemeral models that another branch inlines.
        self._branch_ctes: list[Any] = []
        self.has_branches = (
            self._is_sql
            and getattr(node.config, "materialized", None) == "incremental"
            and node.config.full_refresh is not True
        )

    @property
    def wrote_while_compiling(self) -> bool:
        """Whether its compile, which has just run on this thread, wrote to the warehouse."""
        return bool(compiling.wrote)

    def render(self, compiled: Any, timeless: bool) -> dict[str, Any]:
        """Returns the fields of the engine's `Rendering`. What can't be rendered is left out."""
        with tracing(self._manifest, self.id):
            rendering = self._render(compiled, timeless)
        ctes = [*getattr(compiled, "extra_ctes", ()), *self._branch_ctes]
        trace = take_trace(self._manifest, self.id, ctes)
        # dbt renders an ephemeral model as a node of its own, which nobody asks about.
        if trace and not all(map(only_reads, filter(None, trace["queries"]))):
            rendering["problem"] = WRITES_WHILE_COMPILING
        return (
            rendering if self._node.resource_type == "unit_test" else rendering | {"trace": trace}
        )

    def _render(self, compiled: Any, timeless: bool) -> dict[str, Any]:
        wrote = compiling.wrote
        rendering: dict[str, Any] = {"branch": "full", "problem": None}
        if tracking.active_user is not None:
            rendering["started_at"] = tracking.active_user.run_started_at.isoformat()
        if self._node.resource_type == "unit_test":
            return rendering
        if log := getattr(compiling, "log", None):
            rendering["queries"] = log.describe()["by_project"]
        with suppress(Exception):
            if self.has_branches and self._is_incremental(compiled):
                rendering["branch"] = "incremental"
            is_incremental = rendering["branch"] == "incremental"
            rendering["sql"] = getattr(compiled, "compiled_code", None)
            if self._is_microbatch:
                rendering["sql"] = self._render_branch(compiled, is_incremental)
            if is_incremental:
                rendering["other_branch"] = self._render_branch(compiled, False)
        try:
            rendering["hooks"] = self._render_hooks(compiled)
        except Exception:
            rendering["problem"] = "a hook queries the warehouse while it renders, or can't render"
        if timeless:
            with suppress(Exception):
                rendering["timeless"] = self._render_timeless(compiled, rendering["branch"])
        if wrote:
            rendering["problem"] = WRITES_WHILE_COMPILING
        return rendering

    def render_incremental(self, compiled: Any) -> str | None:
        """Renders the SQL of the model's next incremental run, or None if that fails."""
        with suppress(Exception), self._runner.adapter.connection_named(self.id, compiled):
            return self._render_branch(compiled, True)
        return None

    def render_draft(self, code: str, is_incremental: bool) -> str:
        """Renders other code as this node's. It may refer to any node."""
        node = copy.deepcopy(self._node)
        node.depends_on.nodes = [*self._manifest.nodes, *self._manifest.sources]
        node.depends_on.nodes += getattr(self._manifest, "functions", ())
        # Half-typed Jinja can loop for ever, and the editor waits for this thread.
        stop = ctypes.c_ulong(threading.get_ident()), ctypes.py_object(TimeoutError)
        timer = threading.Timer(_DRAFT_SECS, ctypes.pythonapi.PyThreadState_SetAsyncExc, stop)
        timer.start()
        try:
            return self._render_safely(node, [code], is_incremental, True, _STILL_TIME)[0]
        finally:
            timer.cancel()

    def clone(self, compiled: Any, source: CopySource) -> str | None:
        """Copies another target's table in place of the build. Returns the error, if any."""
        return self._copy(compiled, source, with_hooks=True)

    def pre_clone(self, source: CopySource) -> str | None:
        """Copies another target's table before the compile. Returns the error, if any."""
        with self._runner.adapter.connection_named(self.id, self._node):
            return self._copy(self._node, source, with_hooks=False)

    def fully_refreshed(self, run: Callable[[], Any]) -> Any:
        """Calls `run` with the node's `full_refresh` on, and leaves no trace in the manifest."""
        config = self._node.config
        written, config.full_refresh = config.full_refresh, True
        try:
            return run()
        finally:
            config.full_refresh = written

    def run_hooks(self, compiled: Any) -> None:
        """Runs the node's hooks without building it."""
        context = generate_runtime_model_context(compiled, self._runner.config, self._manifest)
        cloning.run_hooks_alone(self._runner.adapter, context)

    def _copy(self, node: Any, source: CopySource, with_hooks: bool) -> str | None:
        runner, adapter = self._runner, self._runner.adapter
        try:
            context = generate_runtime_model_context(
                copy.deepcopy(node), runner.config, self._manifest
            )
            table = self._manifest.find_materialization_macro_by_name(
                runner.config.project_name, "table", adapter.type()
            )
            materialize = MacroGenerator(table, context, stack=context["context_macro_stack"])
            cloning.copy_table(adapter, context, materialize, source, with_hooks)
        except Exception as error:
            with suppress(Exception):
                adapter.connections.rollback_if_open()
            # A rename that was rolled back is still in dbt's cache.
            with suppress(Exception):
                self._refresh(self._node)
            return str(error) or type(error).__name__
        return None

    def refresh_cache(self, node_ids: list[str]) -> None:
        """Lists these nodes' relations again, since another run may have changed them."""
        for node_id in node_ids:
            with self._runner.adapter.connection_named(self.id, self._node):
                self._refresh(self._manifest.nodes[node_id])

    def _refresh(self, node: Any) -> None:
        adapter = self._runner.adapter
        relation = adapter.Relation.create_from(self._runner.config, node)
        cached = adapter.list_relations(relation.database, relation.schema)
        listed = adapter.list_relations_without_caching(relation.without_identifier())
        # The prefix takes in dbt's temporary and backup relations.
        before, after = (
            {
                (each.identifier.lower(), each.type): each
                for each in found
                if each.identifier.lower().startswith(relation.identifier.lower())
                and each.identifier.lower()[len(relation.identifier) :][:6] in ("", "__dbt_")
            }
            for found in (cached, listed)
        )
        for key in before.keys() - after.keys():
            adapter.cache_dropped(before[key])
        for key in after.keys() - before.keys():
            adapter.cache_added(after[key])

    def stand_in(self, reply: SetResult) -> Any:
        """Makes dbt's result for a node that dbt doesn't execute."""
        is_test = self._node.resource_type in ("test", "unit_test")
        return RunResult(
            node=self._node,
            status=(TestStatus if is_test else RunStatus)(reply.status),
            timing=[],
            thread_id=threading.current_thread().name,
            execution_time=0.0,
            message=reply.message,
            adapter_response={},
            failures=reply.failures,
        )

    @staticmethod
    def failed(result: Any) -> bool:
        """Whether dbt's result is a failure."""
        return str(result.status) in ("error", "fail", "partial success")

    def describe_result(self, result: Any) -> dict[str, Any]:
        """Converts dbt's result to the shape of an entry of run_results.json."""
        return {
            "unique_id": self.id,
            "status": str(result.status),
            "message": result.message,
            "failures": result.failures,
            "execution_time": result.execution_time,
            "thread_id": result.thread_id,
            "adapter_response": result.adapter_response,
            "timing": [step.to_dict() for step in result.timing],
        }

    def _context(self, node: Any) -> dict[str, Any]:
        return dict(generate_runtime_model_context(node, self._runner.config, self._manifest))

    def _is_incremental(self, node: Any) -> bool:
        return bool(self._context(node)["is_incremental"]())

    def _render_branch(self, compiled: Any, is_incremental: bool) -> str:
        node = copy.deepcopy(compiled)
        node.extra_ctes, node.extra_ctes_injected = [], False
        if self._is_microbatch:
            # A fixed batch, so that the SQL shows the code and not the window.
            start, end = _STILL_TIME, _STILL_TIME + timedelta(days=1)
            node.batch = run_task.BatchContext(id="0", event_time_start=start, event_time_end=end)
            node.config["__dbt_internal_microbatch_event_time_start"] = start
            node.config["__dbt_internal_microbatch_event_time_end"] = end
        (node.compiled_code,) = self._render_safely(node, [node.raw_code], is_incremental, True)
        compiler = getattr(self._runner, "compiler", None) or self._runner.adapter.get_compiler()
        node, ctes = compiler._recursively_prepend_ctes(node, self._manifest, {})
        self._branch_ctes += ctes
        return str(node.compiled_code)

    def _render_timeless(self, compiled: Any, branch: str) -> dict[str, list[str]]:
        """The texts of each component, as they would be in a run that began at a fixed time."""
        texts = {"hooks": self._render_hooks(compiled, _STILL_TIME)}
        # A generic test renders its arguments apart from its code.
        if not self._is_sql or self._is_microbatch or hasattr(compiled, "test_metadata"):
            return texts
        inlined = [self._manifest.nodes[cte.id] for cte in compiled.extra_ctes]
        branches = {"sql": False, **({"sql_incremental": True} if branch == "incremental" else {})}
        for name, is_incremental in branches.items():
            texts[name] = [
                self._render_safely(
                    copy.deepcopy(node), [node.raw_code], is_incremental, True, _STILL_TIME
                )[0]
                for node in (compiled, *inlined)
            ]
        return texts

    def _render_hooks(self, compiled: Any, start_time: datetime | None = None) -> list[str]:
        config = compiled.config
        hooks = [*getattr(config, "pre_hook", ()), *getattr(config, "post_hook", ())]
        if not hooks:
            return []
        is_incremental = config.materialized == "incremental"
        return [
            sql
            for branch in ((False, True) if is_incremental else (False,))
            for sql in self._render_safely(
                copy.deepcopy(compiled), [hook.sql for hook in hooks], branch, False, start_time
            )
        ]

    def _render_safely(
        self,
        node: Any,
        templates: list[str],
        is_incremental: bool,
        may_read: bool,
        start_time: datetime | None = None,
    ) -> list[str]:
        """Renders code that dbt isn't running now, so it must not write or log."""
        # Macros hold on to this very dict, so changes to it reach them too.
        context = generate_runtime_model_context(node, self._runner.config, self._manifest)
        guard = GuardedAdapter(context["adapter"], may_read)
        overrides: dict[str, Any] = {"adapter": guard, "log": _silent, "print": _silent}
        if start_time is not None:
            overrides["run_started_at"] = start_time
        context.update(overrides)
        context["builtins"].update(overrides)
        context["is_incremental"] = lambda: is_incremental
        context["dbt"] = {**context["dbt"], "is_incremental": context["is_incremental"]}
        context["exceptions"] = SimpleNamespace(**{**context["exceptions"], "warn": _silent})
        rendered = [str(get_rendered(template, context, node)) for template in templates]
        if guard.refused:
            raise RuntimeError("the template used the warehouse")
        return rendered


def _silent(*args: Any, **kwargs: Any) -> str:
    return ""
