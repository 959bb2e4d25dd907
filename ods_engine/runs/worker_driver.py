"""Drives a run through the worker: one dbt invocation, in which each node asks whether to build.

A forecast first settles what it can, and a run with nothing to do ends before dbt has parsed. Each
other node is decided when its turn comes, once its parents are built: before its compile if its
record proves enough, and otherwise at the gate, on its compiled SQL.
"""

import logging
import time
from collections.abc import Container
from dataclasses import replace

from ods_engine.context.dbt_session import LEASE_RETRY_SECS
from ods_engine.context.manifest_loader import ManifestLoader
from ods_engine.dbt.invocation import displayed
from ods_engine.dbt.profiles import allows_clones
from ods_engine.dbt.worker import protocol
from ods_engine.dbt.worker_client import Worker
from ods_engine.dbt.worker_process import WorkerProcess
from ods_engine.planning.forecast import forecast
from ods_engine.planning.node_plan import NodePlan, record_key
from ods_engine.planning.pruning import needs_dbt, out_of_reach
from ods_engine.planning.renderings import Rendering
from ods_engine.planning.sent_statements import SentStatements
from ods_engine.planning.warehouse_state import is_relation
from ods_engine.project.artifacts import NodeResult
from ods_engine.project.node import Node
from ods_engine.runs.cloner import Cloner
from ods_engine.runs.context import RunContext
from ods_engine.runs.deferral import hooks_touch_deferred, with_deferral
from ods_engine.runs.dry_run import dry_run, to_compile
from ods_engine.runs.finished_builds import ColumnHashes, FinishedBuilds
from ods_engine.runs.fixed_point_checks import FixedPointChecks
from ods_engine.runs.recorder import RunRecorder
from ods_engine.runs.report import DriverResult
from ods_engine.runs.scope import RunScope
from ods_engine.sql.statements import SETS_FOR_ALL
from ods_engine.warehouses.probes import ProbeFailure

Forecast = dict[str, NodePlan]
#: Creating schemas and running start hooks can collide, so runs take turns at it.
_STARTING = "starting:"
_STOPPED = protocol.SetResult("skipped", "stopped")
_log = logging.getLogger(__name__)


def run_with_worker(context: RunContext, process: WorkerProcess | None) -> DriverResult:
    """Starts dbt with the worker, or takes over `process`, and runs the selection."""
    with context.start_worker(process) as worker:
        command = displayed(worker.args)
        _log.info("%s", command)
        context.notice("starting dbt")
        loader = ManifestLoader(context, worker)
        target = context.enter_target(worker, alone=False)
        context.watch(worker.pid)
        while True:
            run_scope = RunScope(
                context, loader.project, target, worker, loader.selected, ahead=loader.preloaded
            )
            run_scope = with_deferral(run_scope, worker, loader.selected)
            run_scope.may_clone = context.invocation.options.clone and allows_clones(
                context.settings, target.target.profile, target.target.name
            )
            node_plans = None if _waits_for_hooks(run_scope) else _probe_and_forecast(run_scope)
            is_settled = not worker.is_parsed and _needs_no_parse(run_scope, node_plans)
            # A file can have changed since dbt started.
            if is_settled or loader.confirm():
                break
        loader.remember()
        recorder = RunRecorder(run_scope, live=True, invocation_id=loader.invocation_id)
        return WorkerLoop(worker, recorder, command).run(node_plans)


def _waits_for_hooks(run_scope: RunScope) -> bool:
    """Start hooks can load data, so the probes follow them."""
    context = run_scope.context
    skips_hooks = context.invocation.is_dry or context.settings.values.state.skip_hooks_when_idle
    return run_scope.project.has_run_hooks and bool(run_scope.nodes) and not skips_hooks


def _probe_and_forecast(run_scope: RunScope) -> Forecast:
    run_scope.context.notice("checking the warehouse")
    run_scope.probe()
    return forecast(run_scope.planner, run_scope.nodes)


def _needs_no_parse(run_scope: RunScope, node_plans: Forecast | None) -> bool:
    if node_plans is not None and run_scope.context.invocation.is_dry:
        return not to_compile(run_scope, node_plans)
    return _is_idle(node_plans)


def _is_idle(node_plans: Forecast | None) -> bool:
    return node_plans is not None and not any(map(needs_dbt, node_plans.values()))


def _read_stamp_readers(worker: Worker, run_scope: RunScope, node_plans: Forecast) -> Forecast:
    """Compiles the new and edited readers of stamps, to learn whether the stamps may wait."""
    planner, tried = run_scope.planner, set[str]()
    readers = planner.stamp_readers
    while (unread := readers.unread - tried) and not run_scope.context.is_cancelled():
        tried |= unread
        previews = {node_id: worker.render(protocol.Preview(node_id)) for node_id in sorted(unread)}
        readers.learn({key: r for key, r in previews.items() if not isinstance(r, ProbeFailure)})
        node_plans = forecast(planner, run_scope.nodes)
    return node_plans


class WorkerLoop:
    """Answers the worker's questions for one run, and records the results."""

    def __init__(self, worker: Worker, recorder: RunRecorder, command: str) -> None:
        self._worker = worker
        self._run_scope = run_scope = recorder.run_scope
        self._context = run_scope.context
        self._project = run_scope.project
        self._recorder = recorder
        self._driver_result = DriverResult(self._recorder, "worker", command)
        self._renderings: dict[str, Rendering] = {}
        self._cloner = Cloner(self._recorder)
        self._hashes = ColumnHashes(run_scope)
        self._proofs = FixedPointChecks(run_scope)
        self._finished_builds = FinishedBuilds(self._recorder, self._hashes, self._proofs)
        worker.is_needed = self._finished_builds.has_waiting
        #: Questions that wait for another run's lease, with the moment each gives up.
        self._waiting: list[tuple[protocol.BeforeCompile, float]] = []
        self._announced: set[str] = set()
        self._met_other_run = False

    def run(self, node_plans: Forecast | None) -> DriverResult:
        """Serves dbt until it ends. `node_plans` is None if start hooks must precede the plan."""
        context = self._context
        if node_plans is None or (self._project.has_run_hooks and self._has_work(node_plans)):
            self._start_build(settled=set())
        else:
            self._driver_result.note_other_parents()
            self._act_on(_read_stamp_readers(self._worker, self._run_scope, node_plans))
        retry_at = 0.0
        while True:
            match message := self._worker.receive():
                case protocol.Finished() | protocol.Gone():
                    self._finished_builds.settle()
                    return self._end(message)
                case protocol.StartHooksDone():
                    self._after_start_hooks(message)
                case protocol.BeforeCompile():
                    self._before_compile(message)
                case protocol.BeforeExecute():
                    self._worker.reply(message, self._gate(message))
                case protocol.AfterNode():
                    self._worker.reply(message, self._after_node(message))
                case protocol.NodesDone():
                    self._after_last_node()
                    self._worker.reply(message, protocol.Continue())
                case protocol.EndHooksDone():
                    if not context.is_cancelled():
                        self._finished_builds.adopt_properties()
                    self._worker.reply(message, protocol.Continue())
            if self._waiting and time.monotonic() > retry_at:
                waiting, self._waiting = self._waiting, []
                for question, deadline in waiting:
                    self._before_compile(question, deadline)
                retry_at = time.monotonic() + LEASE_RETRY_SECS
            self._finished_builds.settle_if_due()
            context.flush_journal()

    def _has_work(self, node_plans: Forecast) -> bool:
        return not self._context.invocation.is_dry and not _is_idle(node_plans)

    def _act_on(self, node_plans: Forecast) -> None:
        """dbt is answered first where it can be, so that it works while reuses are written up."""
        listeners, recorder = self._context.listeners, self._recorder
        if self._context.invocation.is_dry:
            recorder.announce(dry_run(self._worker, self._driver_result, node_plans))
            self._worker.stop()
        elif not _is_idle(node_plans):
            settled = out_of_reach(self._run_scope.planner, node_plans)
            self._start_build(settled)
            self._settle(node_plans, settled)
        elif any(listener.queries_after_nodes for listener in listeners):
            self._settle(node_plans, node_plans)
            for listener in listeners:
                listener.nodes_finished()
            self._worker.stop()
        else:
            self._worker.stop()
            self._settle(node_plans, node_plans)

    def _settle(self, node_plans: Forecast, ids: Container[str]) -> None:
        self._recorder.announce(node_plans)
        self._recorder.reuse_all([each for each in node_plans.values() if each.node.id in ids])

    def _start_build(self, settled: set[str]) -> None:
        run_scope = self._run_scope
        if not run_scope.target.is_single_user:
            self._context.wait_for(_STARTING, run_scope.target, alone=True)
        reply = protocol.StartBuild(
            gated=[node.id for node in run_scope.nodes],
            drop=sorted(run_scope.dropped),
            settled=sorted(settled),
            edges=run_scope.ordering_edges(),
        )
        if isinstance(parsed := self._worker.parse(), protocol.AfterParse):
            self._worker.reply(parsed, reply)

    def _after_start_hooks(self, question: protocol.StartHooksDone) -> None:
        context = self._context
        assert context.database and context.lease_manager
        with context.database.writing() as connection:
            context.lease_manager.release(connection, _STARTING)
        if self._project.has_run_hooks:
            node_plans = _read_stamp_readers(
                self._worker, self._run_scope, _probe_and_forecast(self._run_scope)
            )
            self._driver_result.note_other_parents()
            self._recorder.announce(node_plans)
        self._run_scope.observer.is_busy = True
        self._worker.reply(question, protocol.Continue())

    def _before_compile(
        self, question: protocol.BeforeCompile, deadline: float | None = None
    ) -> None:
        """Before the compile: takes the node's lease, and reuses it if its record proves enough."""
        context, node = self._context, self._project.nodes[question.node]
        if context.is_cancelled():
            self._worker.reply(question, _STOPPED)
            return
        node_plan = self._assess(node)
        if not self._run_scope.target.is_single_user:
            if blocker := self._lease(node_plan):
                self._wait(
                    question, blocker, deadline or time.monotonic() + context.lease_wait_secs
                )
                return
            if self._absorb_other_runs(node_plan):
                # Its inputs may be others now, so it needs its lease again.
                self._before_compile(question, deadline)
                return
        if node_plan.builds and node.id in self._run_scope.held_back:
            self._worker.reply(question, protocol.SetResult("skipped", "held back"))
        elif node_plan.builds or node_plan.runs_only_hooks:
            self._recorder.decisions[node.id] = node_plan
            stale = [node, *self._project.real_parents(node)] if self._met_other_run else []
            refresh = [each.id for each in stale if each.is_buildable and each.relation]
            timeless = self._run_scope.planner.fingerprinter.needs_timeless_rendering(node)
            pre_clone = self._cloner.start_pre_clone(node_plan)
            self._worker.reply(question, protocol.CompileNode(refresh, timeless, pre_clone))
        else:
            self._worker.reply(question, self._reuse(node_plan))

    def _assess(self, node: Node, rendering: Rendering | None = None) -> NodePlan:
        self._settle_parents(node)
        node_plan = self._run_scope.planner.assess(node, rendering)
        inputs, observer = node_plan.facts.inputs, self._run_scope.observer
        if self._finished_builds.settle_for(inputs) | observer.recheck_functions(inputs):
            return self._run_scope.planner.assess(node, rendering)
        return node_plan

    def _settle_parents(self, node: Node) -> None:
        self._finished_builds.settle_for(parent.key for parent in self._project.real_parents(node))

    def _lease(self, node_plan: NodePlan) -> str | None:
        assert self._context.lease_manager is not None
        node = node_plan.node
        blocker = self._context.lease_manager.acquire(
            node.id,
            self._run_scope.target.lease_space,
            writes=[record_key(self._project, node)],
            reads=list(filter(is_relation, node_plan.facts.inputs)),
        )
        if blocker is None:
            self._recorder.leased.add(node.id)
        return blocker

    def _wait(self, question: protocol.BeforeCompile, blocker: str, deadline: float) -> None:
        self._met_other_run = True
        node = self._project.nodes[question.node]
        if time.monotonic() >= deadline:
            self._recorder.decisions.pop(node.id, None)
            message = "gave up waiting for another run; see state.lease_wait_secs"
            self._worker.reply(question, protocol.SetResult("error", message))
            return
        if node.id not in self._announced and not node.is_test:
            self._announced.add(node.id)
            self._context.notice(f"{self._project.label(node)} waits for run {blocker}")
        self._waiting.append((question, deadline))

    def _absorb_other_runs(self, node_plan: NodePlan) -> bool:
        """Reads what other runs have recorded since, and forgets what that makes out of date."""
        run_scope = self._run_scope
        assert run_scope.records is not None
        keys = {record_key(self._project, node_plan.node), *node_plan.facts.inputs}
        if not run_scope.records.load(keys):
            return False
        self._met_other_run = True
        run_scope.observer.forget(keys)
        return True

    def _gate(self, question: protocol.BeforeExecute) -> protocol.BuildNode | protocol.SetResult:
        """Makes the final decision on a node, now that its SQL is known."""
        node = self._project.nodes[question.node]
        rendering = self._renderings[node.id] = Rendering.from_json(question.rendering)
        node_plan = self._cloner.settle(self._assess(node, rendering), question.copy_error)
        self._recorder.decisions[node.id] = node_plan
        if self._context.is_cancelled():
            return _STOPPED
        if hooks_touch_deferred(self._run_scope, node, rendering):
            message = "a hook may write to a parent in another target; select that parent too"
            return protocol.SetResult("error", message)
        if node_plan.builds:
            has_macros = self._run_scope.planner.fingerprinter.has_own_materialization_macros(node)
            if node_plan.may_write_anywhere or has_macros:
                self._finished_builds.stop_waiting()
            for listener in self._context.listeners:
                listener.node_compiled(node.id, rendering.sql)
            self._hashes.before_build(node_plan)
            self._proofs.before_build(node_plan, rendering)
            self._recorder.start([node_plan], question.thread)
            return protocol.BuildNode(self._cloner.source(node_plan))
        if node_plan.runs_only_hooks:
            return protocol.SetResult("success", "REUSED", run_hooks=True)
        return self._reuse(node_plan)

    def _reuse(self, node_plan: NodePlan) -> protocol.SetResult:
        self._recorder.reuse(node_plan)
        check = node_plan.standing_record.check if node_plan.standing_record else None
        if check is None:
            return protocol.SetResult("success", "REUSED")
        message = "REUSED: the recorded result stands"
        return protocol.SetResult(check.status, message, check.failures or 0)

    def _after_node(self, question: protocol.AfterNode) -> protocol.Continue | protocol.SetResult:
        node = self._project.nodes.get(question.node)
        rendering = self._renderings.pop(question.node, None)
        error = None
        if node is not None and node.id not in self._recorder.finished:
            self._settle_parents(node)
            result = NodeResult.from_json(question.result)
            node_plan = self._recorder.decisions.get(node.id)
            if rendering is None or node_plan is None:
                self._recorder.finish(node, result)
            elif node.is_test:
                self._recorder.decisions[node.id] = self._with_effects(node_plan, question)
                self._recorder.finish(node, result)
            elif node.id in self._recorder.started:
                error = self._after_build(node_plan, rendering, result, question)
            elif node_plan.runs_only_hooks and result.status == "success":
                self._forget_hooked(node_plan)
                self._recorder.reuse(node_plan)
            else:
                self._recorder.finish(node, result)
        return protocol.SetResult("error", error) if error else protocol.Continue()

    def _forget_hooked(self, node_plan: NodePlan) -> None:
        written = self._run_scope.planner.inputs.written_by_hooks(node_plan.facts.code)
        self._run_scope.observer.forget(written)

    def _with_effects(self, node_plan: NodePlan, question: protocol.AfterNode) -> NodePlan:
        """Takes in what the node really sent, and forgets the observations that it outdates."""
        planner, observer = self._run_scope.planner, self._run_scope.observer
        node_plan = planner.with_sent(node_plan, SentStatements(**question.sent or {}))
        if node_plan.may_write_anywhere:
            observer.invalidate_all()
        if SETS_FOR_ALL in node_plan.facts.code.analysis.statements:
            observer.recheck_session()
        self._forget_hooked(node_plan)
        return planner.after_hooks(node_plan)

    def _after_build(
        self,
        node_plan: NodePlan,
        rendering: Rendering,
        result: NodeResult,
        question: protocol.AfterNode,
    ) -> str | None:
        """Returns why the node must fail, though dbt saw nothing wrong."""
        node, run_scope = node_plan.node, self._run_scope
        if (other_branch := question.other_branch) is not None:
            node_plan = run_scope.planner.with_other_branch(node_plan, rendering, other_branch)
            self._proofs.note_incremental_branch(node, other_branch)
        expected = node_plan.facts.code.analysis.sent
        node_plan = self._recorder.decisions[node.id] = self._with_effects(node_plan, question)
        if question.copy_error and node_plan.clone_source:
            self._hashes.start_over(replace(node_plan, clone_source=None))
        elif node_plan.facts.code.analysis.sent != expected:
            self._hashes.start_over(node_plan)
        if node_plan.clone_source is None:
            self._finished_builds.add(node, result)
            return None
        run_scope.observer.after_build([node])
        error = self._cloner.finish(node, question.copy_error)
        self._recorder.finish(
            node, replace(result, status="error", message=error) if error else result
        )
        return error

    def _after_last_node(self) -> None:
        self._finished_builds.settle()
        self._recorder.invalidate_moved_inputs()
        views = self._run_scope.views_at_risk(self._recorder.started)
        if views and not self._context.is_cancelled():
            self._run_scope.observer.after_build([], also=views)
            self._driver_result.note_dropped(views)
        for listener in self._context.listeners:
            listener.nodes_finished()

    def _end(self, message: protocol.Finished | protocol.Gone) -> DriverResult:
        result, recorder, redactor = self._driver_result, self._recorder, self._context.redactor
        error = message.error if isinstance(message, protocol.Finished) else None
        if self._run_scope.nodes and not recorder.decisions and not recorder.finished:
            raise self._context.dbt_failure(redactor.line(error))
        if isinstance(message, protocol.Gone):
            result.error = "dbt ended without finishing"
        elif error:
            result.error = redactor.line(error)
        elif not message.succeeded:
            result.dbt_failed = True
        return result
