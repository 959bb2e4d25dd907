"""The worker's main loop: runs dbt, and asks the engine what to do wherever dbt is paused.

Everything that touches dbt itself is in `internals`.
"""

from __future__ import annotations

import atexit
import contextvars
import gc
import os
import sys
import threading
from typing import Any, Callable, NoReturn

from . import protocol
from .channel import Channel

#: Each can hold a connection besides dbt's own.
_PROBE_THREADS = 4


def serve(channel: Channel, args: list[str]) -> None:
    """Runs dbt with these arguments under the engine's control, and ends the process."""
    # Importing dbt makes many objects and no garbage; collecting meanwhile costs a fifth of it.
    gc.disable()
    try:
        from . import internals

        gc.freeze()
        gc.set_threshold(200_000, 20, 20)
        gc.enable()
        internals.install(Gate(channel))
    except Exception as error:
        channel.send(protocol.Unsupported(f"{type(error).__name__}: {error}"))
    else:
        channel.send(protocol.Finished(*internals.invoke(args)))
    _exit()


class Gate:
    """Asks the engine a question at each point of dbt that `internals.install` wraps."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._setup: Any = None
        self._task: Any = None
        #: Where the engine wants a manifest that no other run can overwrite.
        self.manifest_copy = ""
        self._gated: set[str] = set()
        self._has_other_writes = False
        self._first_builds: dict[str, Any] = {}
        #: Nodes to render a second time, with `run_started_at` held still.
        self._timeless: set[str] = set()
        self._copy_errors: dict[str, str | None] = {}
        #: What each node that is running has sent.
        self.logs: dict[str, Any] = {}

    def configured(self, setup: Any) -> None:
        """Pauses before the parse, which a run with nothing to do may not need."""
        self._take_requests(setup)
        self._setup = setup
        reply = self._channel.ask(setup.describe())
        if isinstance(reply, protocol.Stop):
            self._stop()
        self.manifest_copy = reply.manifest_copy
        # dbt would parse with the settings that it has, and save that as the parse of the new ones.
        if not setup.settings.are_untouched():
            error = "its settings files keep changing"
            self._channel.send(protocol.Finished(False, error, is_outdated=True))
            _exit()

    def parsed(self, task: Any) -> None:
        """Pauses after the parse, and rearranges dbt's queue as the engine says."""
        self._take_requests(task)
        try:
            selected = task.selected()
        except Exception as error:
            self._channel.send(protocol.Unsupported(f"{type(error).__name__}: {error}"))
            _exit()
        inputs, env = self._setup.describe_parse(task.manifest) if self._setup else (None, [])
        reply = self._channel.ask(protocol.AfterParse(selected, inputs, env))
        if isinstance(reply, protocol.Stop):
            self._stop()
        task.point_refs(away=False)
        self._gated = set(reply.gated)
        task.rearrange(set(reply.drop), set(reply.settled), reply.edges)

    def started(self) -> None:
        """Pauses after the start hooks."""
        self._channel.ask(protocol.StartHooksDone())
        self._task.point_refs(away=True)

    def executed(self) -> None:
        """Pauses after the last node, before the end hooks."""
        self._task.point_refs(away=False)
        self._channel.ask(protocol.NodesDone(self._has_other_writes))

    def ended(self) -> None:
        """Pauses after the end hooks."""
        self._channel.ask(protocol.EndHooksDone())

    def around_node(self, node: Any, run: Callable[[], Any]) -> Any:
        """Asks before a node is compiled and after its result. `run` compiles and runs it."""
        if node.id not in self._gated:
            result = run()
            self._has_other_writes |= node.wrote_while_compiling
            if node.failed(result):
                self._channel.ask(protocol.AfterNode(node.id, node.describe_result(result)))
            return result
        reply: protocol.CompileNode | protocol.SetResult = protocol.CompileNode()
        if not node.is_skipped:
            reply = self._channel.ask(protocol.BeforeCompile(node.id))
        if isinstance(reply, protocol.CompileNode):
            node.refresh_cache(reply.refresh)
            if reply.timeless:
                self._timeless.add(node.id)
            if reply.pre_clone:
                self._copy_errors[node.id] = node.pre_clone(reply.pre_clone)
            result = node.fully_refreshed(run) if reply.full_refresh else run()
        else:
            result = node.stand_in(reply)
        compiled = self._first_builds.pop(node.id, None)
        # Before a first build, the incremental branch may query a table that isn't there.
        late = node.render_incremental(compiled) if compiled and not node.failed(result) else None
        log = self.logs.pop(node.id, None)
        sent, copy_error = log.describe() if log else None, self._copy_errors.pop(node.id, None)
        last = self._channel.ask(
            protocol.AfterNode(node.id, node.describe_result(result), late, sent, copy_error)
        )
        return node.stand_in(last) if isinstance(last, protocol.SetResult) else result

    def before_execute(self, node: Any, compiled: Any, execute: Callable[[], Any]) -> Any:
        """Asks whether to build a node whose SQL is compiled. `execute` builds it."""
        if node.id not in self._gated:
            return execute()
        rendering = node.render(compiled, node.id in self._timeless)
        thread = threading.current_thread().name
        copy_error = self._copy_errors.pop(node.id, None)
        reply = self._channel.ask(protocol.BeforeExecute(node.id, rendering, thread, copy_error))
        if isinstance(reply, protocol.SetResult):
            if reply.run_hooks:
                node.run_hooks(compiled)
            return node.stand_in(reply)
        if node.has_branches and rendering["branch"] == "full":
            self._first_builds[node.id] = compiled
        if reply.clone:
            self._copy_errors[node.id] = error = node.clone(compiled, reply.clone)
            if error is None:
                message = f"CLONED from {reply.clone['target']}"
                return node.stand_in(protocol.SetResult("success", message))
        return execute()

    def _stop(self) -> NoReturn:
        self._task.close()
        self._channel.send(protocol.Finished(True))
        _exit()

    def _take_requests(self, task: Any) -> None:
        is_first = self._task is None
        # dbt keeps its invocation in context variables, which a new thread doesn't inherit.
        self._task, self._variables = task, contextvars.copy_context()
        if is_first:
            serve = (lambda request: self._variables.copy().run(self._handle, request),)
            answer = self._channel.answer_requests
            for _ in range(min(task.threads, _PROBE_THREADS)):
                threading.Thread(target=answer, args=serve, name="ods-probe", daemon=True).start()

    def _handle(self, request: protocol.Request[Any]) -> Any:
        from .internals import artifacts

        task = self._task
        if isinstance(request, protocol.RenderProbe):
            return task.probe(request.template)
        if isinstance(request, protocol.RunSql):
            return task.query(request.statements)
        if isinstance(request, protocol.Compile):
            return task.compile(request.node, request.timeless)
        if isinstance(request, protocol.Preview):
            return task.preview(request.node)
        if isinstance(request, protocol.Defer):
            return task.defer(request.places)
        if isinstance(request, protocol.WriteManifest):
            return task.write_manifest(request.path)
        if isinstance(request, protocol.HoldsFiles):
            return task.holds_files()
        if isinstance(request, protocol.Disconnect):
            return task.disconnect(request.passes_bad_refs)
        if isinstance(request, protocol.PreviewOffline):
            return task.preview_offline(request.node, request.exists, request.timeless)
        if isinstance(request, protocol.RenderDraft):
            return task.render_draft(request.node, request.code, request.is_incremental)
        if isinstance(request, protocol.DescribeRun):
            return artifacts.describe_run()
        if isinstance(request, protocol.CompileForArtifacts):
            return artifacts.compile_nodes(task, request.nodes, request.known)
        assert isinstance(request, protocol.CompileOffline)
        return task.compile_offline()


def _exit() -> NoReturn:
    """Ends the process without unwinding: from inside dbt, that would report an error."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
