"""Every use of dbt's internals. Tried on dbt-core 1.7, 1.9, 1.11 and 1.12.

If an import or a lookup here fails, the engine falls back to dbt's command line.
"""

from __future__ import annotations

import copy
import hashlib
import re
import shutil
import threading
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dbt import selected_resources, version
from dbt.adapters.factory import get_adapter
from dbt.cli.main import dbtRunner
from dbt.clients.jinja import MacroGenerator, get_rendered
from dbt.context.base import generate_base_context
from dbt.context.providers import generate_runtime_macro_context, generate_runtime_model_context
from dbt.flags import get_flags
from dbt.graph import Graph, GraphQueue
from dbt.parser import manifest as parser
from dbt.parser import read_files
from dbt.parser.manifest import write_manifest
from dbt.plugins import get_plugin_manager
from dbt.task import run as run_task
from dbt.task.base import BaseRunner, RunResult
from dbt.task.runnable import GraphRunnableTask
from dbt.utils import args_to_dict

from . import copying
from .files import Files, file_digest

try:
    from dbt.artifacts.schemas.results import RunStatus, TestStatus
except ImportError:  # dbt 1.7
    from dbt.contracts.results import RunStatus, TestStatus

#: A microbatch model is gated once, at its outer runner.
_BATCH_RUNNER = getattr(run_task, "MicrobatchBatchRunner", ())
_NOT_CODE = re.compile(r"'[^']*'|\"[^\"]*\"|--[^\n]*|/\*.*?\*/", re.DOTALL)
_READS = re.compile(r"[\s(]*(select|with|show|describe|desc|from|values)\b", re.IGNORECASE)
_WRITES = re.compile(r"\b(insert|update|delete|merge|into|nextval|setval)\b|;\s*\S", re.IGNORECASE)
_PURE_METHODS = {
    *("dispatch", "quote", "quote_as_configured", "type", "get_relation", "Relation", "Column"),
    *("config", "render_model_constraint", "render_column_constraint", "convert_type"),
}
_READING_METHODS = re.compile(r"get_.*|list_.*|check_.*|verify_database|execute")
_WRITES_WHILE_COMPILING = "compiling it writes to the warehouse"
_STILL_TIME = datetime(2000, 1, 1, tzinfo=timezone.utc)
_SELECTION_FLAGS = (
    *("WHICH", "SELECT", "EXCLUDE", "SELECTOR", "INDIRECT_SELECTION"),
    *("RESOURCE_TYPES", "EXCLUDE_RESOURCE_TYPES"),
)
_compiling = threading.local()


def install(gate: Any) -> None:
    major, minor = (int(part) for part in version.__version__.split(".")[:2])
    if major != 1 or minor < 7:
        raise RuntimeError(f"dbt {version.__version__} is not 1.7 or a later 1.x")
    if minor == 9 and not _BATCH_RUNNER:
        raise RuntimeError("this dbt 1.9 runs microbatch models without an outer runner")
    initialize, execute_nodes = (
        GraphRunnableTask._runtime_initialize,
        GraphRunnableTask.execute_nodes,
    )
    run_with_hooks, run = BaseRunner.run_with_hooks, BaseRunner.run
    parse, load_file = parser.ManifestLoader.get_full_manifest, read_files.load_source_file

    def pause_then_parse(config: Any, **options: Any) -> Any:
        gate.configured(Setup(config))
        return parse(config, **options)

    def load_whatever_its_time(path: Any, kind: Any, package: str, saved: Any, **more: Any) -> Any:
        """dbt doesn't open a YAML file whose modification time is as it was."""
        file = load_file(path, kind, package, saved, **more)
        if file is None or file.contents is not None:
            return file
        text = read_files.load_file_contents(path.absolute_path, strip=True)
        is_same = type(file.checksum).from_contents(text) == file.checksum
        return file if is_same else load_file(path, kind, package, {}, **more)

    def write_with_copy(manifest: Any, *args: Any, **kwargs: Any) -> None:
        """Writing takes as long as a partial parse, so the engine's copy is not written apart."""
        write = manifest.write

        def write_both(path: str) -> None:
            write(gate.manifest_copy)
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(gate.manifest_copy, path)

        manifest.write = write_both if gate.manifest_copy else write
        try:
            write_manifest(manifest, *args, **kwargs)
        finally:
            del manifest.write

    def initialize_then_pause(task: Any) -> None:
        initialize(task)
        gate.parsed(Task(task))

    def pause_then_execute(task: Any) -> Any:
        gate.started()
        results = execute_nodes(task)
        gate.executed()
        return results

    def gated_run_with_hooks(runner: Any, manifest: Any) -> Any:
        if isinstance(runner, _BATCH_RUNNER):
            return run_with_hooks(runner, manifest)

        def compile_and_run() -> Any:
            _compiling.wrote, _compiling.is_on = False, True
            try:
                return run_with_hooks(runner, manifest)
            finally:
                _compiling.is_on = False

        return gate.around_node(Node(runner, manifest), compile_and_run)

    def gated_run(runner: Any, compiled: Any, manifest: Any) -> Any:
        if isinstance(runner, _BATCH_RUNNER):
            return run(runner, compiled, manifest)
        _compiling.is_on = False
        node = Node(runner, manifest)
        return gate.before_execute(node, compiled, lambda: run(runner, compiled, manifest))

    parser.ManifestLoader.get_full_manifest = pause_then_parse
    parser.write_manifest = write_with_copy
    read_files.load_source_file = load_whatever_its_time
    GraphRunnableTask._runtime_initialize = initialize_then_pause
    GraphRunnableTask.execute_nodes = pause_then_execute
    BaseRunner.run_with_hooks = gated_run_with_hooks
    BaseRunner.run = gated_run


def invoke(args: list[str]) -> tuple[bool, str | None]:
    """Whether dbt succeeded, and the error that stopped it or failed a run hook."""
    outcome = dbtRunner().invoke(args)
    if outcome.exception is not None:
        return False, str(outcome.exception) or type(outcome.exception).__name__
    results = getattr(outcome.result, "results", None) or []
    hooks = [r for r in results if r.node.resource_type == "operation" and r.status == "error"]
    return outcome.success, str(hooks[0].message) if hooks else None


class Probing:
    """dbt's connection."""

    def __init__(self, config: Any) -> None:
        self._adapter = get_adapter(config)
        self._probe_context: dict[str, Any] = {}

    def probe(self, template: str) -> str:
        # A connection of its own: closing it ends the transaction that a failure may have spoilt.
        with self._adapter.connection_named("ods_probe"):
            return str(get_rendered(template, self._probe_context))

    def query(self, statements: list[str]) -> list[list[str | None]]:
        """A probe without the cost of compiling Jinja."""
        with self._adapter.connection_named("ods_probe"):
            tables = [self._adapter.execute(sql, fetch=True)[1] for sql in statements]
        rows = (row for table in tables for row in table.rows)
        return [[None if cell is None else str(cell) for cell in row] for row in rows]

    def close(self) -> None:
        self._adapter.cleanup_connections()


class Setup(Probing):
    """dbt with its profile and dbt_project.yml loaded, and no macro or node yet."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._config = config
        self._packages = config.load_dependencies()
        self._files: Files | None = None
        #: The files that dbt has read already, such as dbt_project.yml.
        self.settings = Files({each.project_root: () for each in self._packages.values()})

    def describe(self) -> dict[str, Any]:
        """`inputs` is None where the parse or the selection can read more than a digest covers."""
        config, flags = self._config, get_flags()
        with suppress(Exception):
            self._probe_context = {
                **generate_base_context(config.cli_vars),
                "adapter": self._adapter,
                "target": config.to_target_dict(),
                "invocation_args_dict": args_to_dict(config.args),
            }
            # A warning that is an error can come with the date, as a model's deprecation does.
            warnings = flags.WARN_ERROR_OPTIONS
            is_strict = flags.WARN_ERROR or any(
                getattr(warnings, name, None) for name in ("error", "include")
            )
            has_plugins = get_plugin_manager(config.project_name).hooks
            if flags.PARTIAL_PARSE and not (is_strict or has_plugins or flags.STATE):
                self._files = Files(
                    {each.project_root: _searched(each) for each in self._packages.values()}
                )
                selection = [getattr(flags, name, None) for name in _SELECTION_FLAGS]
                return {
                    "inputs": self._inputs(self._files),
                    "selection": _digest(selection, config.manifest_selectors),
                    "invocation_id": self._probe_context["invocation_id"],
                }
        return {"inputs": None}

    def describe_parse(self, manifest: Any) -> dict[str, Any]:
        """What a later run must find to get this manifest again."""
        with suppress(Exception):
            places = (file_id.partition("://") for file_id in manifest.files)
            paths = (f"{self._packages[name].project_root}/{path}" for name, _, path in places)
            if self._files and self._files.cover(paths) and self._files.are_untouched():
                return {"inputs": self._inputs(self._files), "env": sorted(manifest.env_vars)}
        return {"inputs": None}

    def _inputs(self, files: Files) -> str:
        config = self._config
        saved = getattr(get_flags(), "PARTIAL_PARSE_FILE_PATH", None)
        return _digest(
            version.__version__,
            files.digest,
            # With the same saved parse, dbt too would leave volatile Jinja in configs as it was.
            file_digest(saved or f"{config.project_target_path}/{parser.PARTIAL_PARSE_FILE_NAME}"),
            config.cli_vars,
            config.to_target_dict(),
            [config.args.profile, config.args.target],
            sorted((name, each.project_env_vars) for name, each in self._packages.items()),
        )


def _narrow_lookups(adapter: Any) -> None:
    """dbt compares each name with a whole schema's relations, slowly, several times for a node."""
    match = adapter._make_match

    def match_few(relations: Any, database: str, schema: str, identifier: str | None) -> Any:
        # dbt ignores no more than case and quotes, so this leaves it every near match too.
        name = (identifier or "").lower().strip("\"`'[]")
        alike = [each for each in relations if name in (each.identifier or "").lower()]
        return match(alike, database, schema, identifier)

    adapter._make_match = match_few


def _searched(package: Any) -> list[str]:
    members = (getattr(package, name) for name in dir(package) if name.endswith("_paths"))
    return [folder for member in members if isinstance(member, list) for folder in member]


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode(errors="backslashreplace")).hexdigest()


class Task(Probing):
    """The dbt command as a whole."""

    def __init__(self, task: Any) -> None:
        super().__init__(task.config)
        self._task = task
        self.manifest = task.manifest
        self._has_compiled = False
        self._own_places: dict[str, dict[str, Any]] = {}
        self._other_places: dict[str, dict[str, Any]] = {}
        execute = self._adapter.execute

        def noting_writes(sql: str, *args: Any, **kwargs: Any) -> Any:
            if getattr(_compiling, "wrote", True) is False and not _only_reads(sql):
                _compiling.wrote = True
            if getattr(_compiling, "is_dry", False) and not _only_reads(sql):
                raise RuntimeError("a dry run must not write")
            others = (place["relation_name"] for place in self._other_places.values())
            is_compiling = getattr(_compiling, "is_on", False)
            if is_compiling and any(name in sql for name in others) and not _only_reads(sql):
                raise RuntimeError("compiling it may write to a parent in another target")
            return execute(sql, *args, **kwargs)

        self._adapter.execute = noting_writes
        _narrow_lookups(self._adapter)

    def describe(self) -> dict[str, Any]:
        task = self._task
        selected = {*task.job_queue.get_selected_nodes(), *getattr(task, "selected_unit_tests", ())}
        # An error in making the context shows now, while falling back is still possible.
        macro = task.manifest.macros["macro.dbt.run_query"]
        self._probe_context = generate_runtime_macro_context(
            macro, task.config, task.manifest, task.config.project_name
        )
        return {"selected": sorted(selected)}

    def write_manifest(self, path: str) -> None:
        self._task.manifest.write(path)

    def defer(self, places: dict[str, dict[str, Any]]) -> None:
        nodes = self._task.manifest.nodes
        self._other_places = places
        self._own_places = {
            node_id: {name: getattr(nodes[node_id], name) for name in place}
            for node_id, place in places.items()
        }
        self.point_refs(away=True)

    def point_refs(self, away: bool) -> None:
        """Only nodes may see another target's relations: run hooks and artifacts never do."""
        for node_id, place in (self._other_places if away else self._own_places).items():
            for name, value in place.items():
                setattr(self._task.manifest.nodes[node_id], name, value)

    def rearrange(self, drop: set[str], settled: set[str], edges: list[list[str]]) -> None:
        """Leaves nodes out, and orders others. A new edge never makes a failure skip more.

        `settled` nodes stay in Jinja's `selected_resources`, and have no parent that will run.
        """
        task = self._task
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
        _compiling.wrote, _compiling.is_dry, self._has_compiled = False, True, True
        try:
            with self._adapter.connection_named(node_id, runner.node):
                return Node(runner, task.manifest).render(runner.compile(task.manifest), timeless)
        except Exception:
            if _compiling.wrote:
                return {"problem": _WRITES_WHILE_COMPILING}
            raise
        finally:
            _compiling.is_dry = False

    def close(self) -> None:
        self.point_refs(away=False)
        if self._has_compiled:
            write_manifest(self._task.manifest, self._task.config.project_target_path)
        super().close()


class Node:
    """One node, as its runner holds it."""

    def __init__(self, runner: Any, manifest: Any) -> None:
        self._runner = runner
        self._manifest = manifest
        self._node = node = runner.node
        self.id: str = node.unique_id
        self.is_skipped: bool = runner.skip
        self._is_sql = getattr(node, "language", None) == "sql"
        self._is_microbatch = type(runner).__name__ == "MicrobatchModelRunner"
        self.has_branches = (
            self._is_sql
            and getattr(node.config, "materialized", None) == "incremental"
            and node.config.full_refresh is not True
        )

    def render(self, compiled: Any, timeless: bool) -> dict[str, Any]:
        """The fields of the engine's `Rendering`. What can't be rendered stays None."""
        wrote = _compiling.wrote
        rendering: dict[str, Any] = {"branch": "full", "problem": None}
        if self._node.resource_type == "unit_test":
            return rendering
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
            rendering["problem"] = _WRITES_WHILE_COMPILING
        return rendering

    def render_incremental(self, compiled: Any) -> str | None:
        with suppress(Exception), self._runner.adapter.connection_named(self.id, compiled):
            return self._render_branch(compiled, True)
        return None

    def clone(self, compiled: Any, source: dict[str, Any]) -> str | None:
        """Copies another target's table in place of the build. Returns the error, if any."""
        return self._copy(compiled, source, with_hooks=True)

    def pre_clone(self, source: dict[str, Any]) -> str | None:
        with self._runner.adapter.connection_named(self.id, self._node):
            return self._copy(self._node, source, with_hooks=False)

    def run_hooks(self, compiled: Any) -> None:
        context = generate_runtime_model_context(compiled, self._runner.config, self._manifest)
        copying.run_hooks_alone(self._runner.adapter, context)

    def _copy(self, node: Any, source: dict[str, Any], with_hooks: bool) -> str | None:
        runner, adapter = self._runner, self._runner.adapter
        try:
            context = generate_runtime_model_context(
                copy.deepcopy(node), runner.config, self._manifest
            )
            table = self._manifest.find_materialization_macro_by_name(
                runner.config.project_name, "table", adapter.type()
            )
            materialize = MacroGenerator(table, context, stack=context["context_macro_stack"])
            copying.copy_table(adapter, context, materialize, source, with_hooks)
        except Exception as error:
            with suppress(Exception):
                adapter.connections.rollback_if_open()
            # A rename that was rolled back is still in dbt's cache.
            with suppress(Exception):
                self._refresh(self._node)
            return str(error) or type(error).__name__
        return None

    def refresh_cache(self, node_ids: list[str]) -> None:
        """Another run may have created or dropped these since dbt listed the schema."""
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

    def stand_in(self, reply: dict[str, Any]) -> Any:
        """The result of a node that dbt doesn't execute."""
        is_test = self._node.resource_type in ("test", "unit_test")
        return RunResult(
            node=self._node,
            status=(TestStatus if is_test else RunStatus)(reply["status"]),
            timing=[],
            thread_id=threading.current_thread().name,
            execution_time=0.0,
            message=reply["message"],
            adapter_response={},
            failures=reply.get("failures"),
        )

    @staticmethod
    def failed(result: Any) -> bool:
        return str(result.status) in ("error", "fail", "partial success")

    def describe_result(self, result: Any) -> dict[str, Any]:
        """Shaped like an entry of run_results.json."""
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
        return str(compiler._recursively_prepend_ctes(node, self._manifest, {})[0].compiled_code)

    def _render_timeless(self, compiled: Any, branch: str) -> dict[str, list[str]]:
        """The texts of each component, as they would be in a run that began at a fixed time."""
        texts = {"hooks": self._render_hooks(compiled, _STILL_TIME)}
        # A generic test renders its arguments apart from its code.
        if not self._is_sql or self._is_microbatch or hasattr(compiled, "test_metadata"):
            return texts
        inlined = [self._manifest.nodes[cte.id] for cte in compiled.extra_ctes]
        sides = {"sql": False, **({"sql_incremental": True} if branch == "incremental" else {})}
        for name, is_incremental in sides.items():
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
        guard = _GuardedAdapter(context["adapter"], may_read)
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


class _GuardedAdapter:
    def __init__(self, adapter: Any, may_read: bool) -> None:
        self._adapter = adapter
        self._may_read = may_read
        # Kept as well as raised, since a template can swallow the error.
        self.refused = False

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._adapter, name)
        if name in _PURE_METHODS or not callable(member):
            return member

        def guarded(*args: Any, **kwargs: Any) -> Any:
            allowed = self._may_read and _READING_METHODS.fullmatch(name)
            if not allowed or (name == "execute" and not _only_reads(kwargs.get("sql") or args[0])):
                self.refused = True
                raise RuntimeError(f"adapter.{name} is not available while ODS renders")
            return member(*args, **kwargs)

        return guarded


def _only_reads(sql: str) -> bool:
    text = _NOT_CODE.sub(" ", sql)
    return bool(_READS.match(text)) and not _WRITES.search(text)


def _silent(*args: Any, **kwargs: Any) -> str:
    return ""
