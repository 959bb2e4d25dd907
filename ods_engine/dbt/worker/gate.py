"""The conversation with the engine. Everything that touches dbt is in `internals`."""

from __future__ import annotations

import atexit
import contextvars
import gc
import os
import sys
import threading
from typing import Any, Callable

from .channel import Channel


def serve(channel: Channel, args: list[str]) -> None:
    # Importing dbt makes many objects and no garbage; collecting meanwhile costs a fifth of it.
    gc.disable()
    try:
        from . import internals

        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
        internals.install(Gate(channel))
    except Exception as error:
        channel.send("unsupported", reason=f"{type(error).__name__}: {error}")
    else:
        succeeded, failure = internals.invoke(args)
        channel.send("finished", succeeded=succeeded, error=failure)
    _exit()


class Gate:
    """Called by dbt's threads at the points that `internals.install` wraps."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._setup: Any = None
        self._task: Any = None
        #: Where the engine wants a manifest that no other run can overwrite.
        self.manifest_copy = ""
        self._gated: set[str] = set()
        self._first_builds: dict[str, Any] = {}
        #: Nodes to render a second time, with `run_started_at` held still.
        self._timeless: set[str] = set()
        self._copy_errors: dict[str, str | None] = {}
        #: What each node that is running has sent.
        self.logs: dict[str, Any] = {}

    def configured(self, setup: Any) -> None:
        """Before the parse, which a run with nothing to do may not need."""
        self._take_calls(setup)
        self._setup = setup
        self.manifest_copy = self._pause("configured", setup.describe())["manifest_copy"]
        # dbt would parse with the settings that it has, and save that as the parse of the new ones.
        if not setup.settings.are_untouched():
            error = "its settings files keep changing"
            self._channel.send("finished", succeeded=False, error=error, is_outdated=True)
            _exit()

    def parsed(self, task: Any) -> None:
        """The project is parsed and the selection resolved; nothing has been written yet."""
        self._take_calls(task)
        try:
            facts = task.describe()
        except Exception as error:
            self._channel.send("unsupported", reason=f"{type(error).__name__}: {error}")
            _exit()
        parse = self._setup.describe_parse(task.manifest) if self._setup else {"inputs": None}
        reply = self._pause("parsed", {**facts, **parse})
        task.point_refs(away=False)
        self._gated = set(reply["gated"])
        task.rearrange(set(reply["drop"]), set(reply["settled"]), reply["edges"])

    def started(self) -> None:
        """Schemas exist and the start hooks have run."""
        self._channel.ask("started")
        self._task.point_refs(away=True)

    def executed(self) -> None:
        """Every node is done, and the end hooks have not run."""
        self._task.point_refs(away=False)
        self._channel.ask("executed")

    def ended(self) -> None:
        """The end hooks have run."""
        self._channel.ask("ended")

    def around_node(self, node: Any, run: Callable[[], Any]) -> Any:
        """Wraps a node's compile and execute together."""
        if node.id not in self._gated:
            result = run()
            if node.failed(result):
                self._channel.ask("result", node=node.id, result=node.describe_result(result))
            return result
        reply = {"action": "compile"}
        if not node.is_skipped:
            reply = self._channel.ask("prepare", node=node.id)
        if reply["action"] == "compile":
            node.refresh_cache(reply.get("refresh") or [])
            if reply.get("timeless"):
                self._timeless.add(node.id)
            if reply.get("copy"):
                self._copy_errors[node.id] = node.pre_clone(reply["copy"])
            result = run()
        else:
            result = node.stand_in(reply)
        compiled = self._first_builds.pop(node.id, None)
        # Before a first build, the incremental branch may query a table that isn't there.
        late = node.render_incremental(compiled) if compiled and not node.failed(result) else None
        log = self.logs.pop(node.id, None)
        reply = self._channel.ask(
            "result",
            node=node.id,
            result=node.describe_result(result),
            other_branch=late,
            sent=log.describe() if log else {},
            copy_error=self._copy_errors.pop(node.id, None),
        )
        flaw = reply["flaw"]
        return node.stand_in({"status": "error", "message": flaw}) if flaw else result

    def before_execute(self, node: Any, compiled: Any, execute: Callable[[], Any]) -> Any:
        """The gate itself: the SQL is compiled, and nothing has been written."""
        if node.id not in self._gated:
            return execute()
        rendering = node.render(compiled, node.id in self._timeless)
        thread = threading.current_thread().name
        copy_error = self._copy_errors.pop(node.id, None)
        reply = self._channel.ask(
            "gate", node=node.id, rendering=rendering, thread=thread, copy_error=copy_error
        )
        if reply["action"] == "hooks":
            node.run_hooks(compiled)
        if reply["action"] != "build":
            return node.stand_in(reply)
        if node.has_branches and rendering["branch"] == "full":
            self._first_builds[node.id] = compiled
        if reply["copy"]:
            self._copy_errors[node.id] = error = node.clone(compiled, reply["copy"])
            if error is None:
                message = f"CLONED from {reply['copy']['target']}"
                return node.stand_in({"status": "success", "message": message})
        return execute()

    def _pause(self, point: str, facts: dict[str, Any]) -> dict[str, Any]:
        reply = self._channel.ask(point, **facts)
        if reply["action"] == "stop":
            self._task.close()
            self._channel.send("finished", succeeded=True, error=None)
            _exit()
        return reply

    def _take_calls(self, task: Any) -> None:
        is_first = self._task is None
        # dbt keeps its invocation in context variables, which a new thread doesn't inherit.
        self._task, self._variables = task, contextvars.copy_context()
        if is_first:
            serve = (lambda call: self._variables.run(self._handle, call),)
            answer = self._channel.answer_calls
            threading.Thread(target=answer, args=serve, name="ods-probe", daemon=True).start()

    def _handle(self, call: dict[str, Any]) -> Any:
        if call["call"] == "query":
            return self._task.query(call["statements"])
        if call["call"] == "compile":
            return self._task.compile(call["node"], call["timeless"])
        if call["call"] == "preview":
            return self._task.preview(call["node"])
        if call["call"] == "disconnect":
            return self._task.disconnect()
        if call["call"] == "compile_offline":
            return self._task.compile_offline()
        if call["call"] == "defer":
            return self._task.defer(call["places"])
        if call["call"] == "write_manifest":
            return self._task.write_manifest(call["path"])
        return self._task.probe(call["template"])


def _exit() -> None:
    """Ends the process without unwinding: from inside dbt, that would report an error."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
