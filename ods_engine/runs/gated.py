"""Drives the worker: one dbt invocation, in which each node asks whether to build."""

import logging
import time
from collections.abc import Callable, Container
from contextlib import closing
from dataclasses import replace

from ods_engine.dbt.invocation import displayed
from ods_engine.dbt.profiles import allows_clones
from ods_engine.dbt.worker_client import Message, Worker
from ods_engine.dbt.worker_process import WorkerProcess
from ods_engine.planning.assessment import Assessment, record_key
from ods_engine.planning.forecast import forecast
from ods_engine.planning.pruning import needs_dbt, out_of_reach
from ods_engine.planning.renderings import Rendering
from ods_engine.planning.sent import Sent
from ods_engine.planning.world import is_relation
from ods_engine.project.artifacts import NodeResult
from ods_engine.project.graph import Node
from ods_engine.runs.context import LEASE_RETRY_SECS, RunContext
from ods_engine.runs.copies import Copies
from ods_engine.runs.deferral import hooks_touch_deferred, with_deferral
from ods_engine.runs.dry import dry_run, to_compile
from ods_engine.runs.hashing import ColumnHashes
from ods_engine.runs.ledger import Ledger
from ods_engine.runs.opening import Opening
from ods_engine.runs.proofs import Proofs
from ods_engine.runs.report import Ending
from ods_engine.runs.settling import Settler
from ods_engine.runs.workspace import Workspace
from ods_engine.sql.statements import SETS_FOR_ALL
from ods_engine.warehouses.probes import Failure

Forecast = dict[str, Assessment]
#: Creating schemas and running start hooks can collide, so runs take turns at it.
_STARTING = "starting:"
_log = logging.getLogger(__name__)


def run_gated(context: RunContext, process: WorkerProcess) -> Ending:
    command = displayed(process.args)
    _log.info("%s", command)
    context.notice("starting dbt")
    worker = Worker(process, context.redactor, context.dbt_line, context.is_cancelled)
    with closing(worker):
        opening = Opening(context, worker)
        target = context.enter_target(worker, alone=False)
        context.watch(worker.pid)
        while True:
            workspace = Workspace(
                context, opening.project, target, worker, opening.selected, ahead=opening.head_start
            )
            workspace = with_deferral(workspace, worker, opening.selected)
            workspace.may_clone = context.invocation.options.clone and allows_clones(
                context.settings, target.target.profile, target.target.name
            )
            assessments = None if _waits_for_hooks(workspace) else _look(workspace)
            is_settled = not worker.is_parsed and _needs_no_parse(workspace, assessments)
            # A file can have changed since dbt started.
            if is_settled or opening.confirm():
                break
        opening.remember()
        ledger = Ledger(workspace, live=True, invocation_id=opening.invocation_id)
        return _Conversation(worker, ledger, command).hold(assessments)


def _waits_for_hooks(workspace: Workspace) -> bool:
    """Start hooks can load data, so the probes follow them."""
    context = workspace.context
    skips_hooks = context.invocation.is_dry or context.settings.option("state.skip_hooks_when_idle")
    return workspace.project.has_run_hooks and bool(workspace.nodes) and not skips_hooks


def _look(workspace: Workspace) -> Forecast:
    workspace.context.notice("checking the warehouse")
    workspace.look()
    return forecast(workspace.planner, workspace.nodes)


def _needs_no_parse(workspace: Workspace, assessments: Forecast | None) -> bool:
    if assessments is not None and workspace.context.invocation.is_dry:
        return not to_compile(workspace, assessments)
    return _is_idle(assessments)


def _is_idle(assessments: Forecast | None) -> bool:
    return assessments is not None and not any(map(needs_dbt, assessments.values()))


def _read_stamp_readers(worker: Worker, workspace: Workspace, assessments: Forecast) -> Forecast:
    """Compiles the new and edited readers of stamps, to learn whether the stamps may wait."""
    planner, tried = workspace.planner, set[str]()
    readers = planner.stamp_readers
    while (unread := readers.unread - tried) and not workspace.context.is_cancelled():
        tried |= unread
        previews = {node_id: worker.preview(node_id) for node_id in sorted(unread)}
        readers.learn({key: r for key, r in previews.items() if not isinstance(r, Failure)})
        assessments = forecast(planner, workspace.nodes)
    return assessments


class _Conversation:
    def __init__(self, worker: Worker, ledger: Ledger, command: str) -> None:
        self._worker = worker
        self._workspace = workspace = ledger.workspace
        self._context = workspace.context
        self._project = workspace.project
        self._ledger = ledger
        self._ending = Ending(self._ledger, "worker", command)
        self._renderings: dict[str, Rendering] = {}
        self._copies = Copies(self._ledger)
        self._hashes = ColumnHashes(workspace)
        self._proofs = Proofs(workspace)
        self._settler = Settler(self._ledger, self._hashes, self._proofs)
        worker.is_needed = self._settler.has_waiting
        #: Questions that wait for another run's lease, with the moment each gives up.
        self._waiting: list[tuple[Message, float]] = []
        self._announced: set[str] = set()
        self._has_company = False
        self._handlers: dict[str, Callable[[Message], None]] = {
            "started": self._started,
            "prepare": self._prepare,
            "gate": self._gate,
            "result": self._result,
            "executed": self._executed,
            "ended": self._ended,
        }

    def hold(self, assessments: Forecast | None) -> Ending:
        context = self._context
        if assessments is None or (self._project.has_run_hooks and self._has_work(assessments)):
            self._go(settled=set())
        else:
            self._ending.note_other_parents()
            self._act_on(_read_stamp_readers(self._worker, self._workspace, assessments))
        retry_at = 0.0
        while True:
            message = self._worker.receive()
            if message is not None and message["type"] in ("finished", "gone"):
                self._settler.settle()
                return self._end(message)
            if message is not None:
                self._handlers[message["type"]](message)
            if self._waiting and time.monotonic() > retry_at:
                waiting, self._waiting = self._waiting, []
                for question, deadline in waiting:
                    self._prepare(question, deadline)
                retry_at = time.monotonic() + LEASE_RETRY_SECS
            self._settler.settle_if_due()
            context.flush_journal()

    def _has_work(self, assessments: Forecast) -> bool:
        return not self._context.invocation.is_dry and not _is_idle(assessments)

    def _act_on(self, assessments: Forecast) -> None:
        """dbt is answered first where it can be, so that it works while reuses are written up."""
        health, ledger = self._context.health, self._ledger
        if self._context.invocation.is_dry:
            ledger.announce(dry_run(self._worker, self._ending, assessments))
            self._worker.stop()
        elif not _is_idle(assessments):
            settled = out_of_reach(self._workspace.planner, assessments)
            self._go(settled)
            self._settle(assessments, settled)
        elif health.counts_nulls:
            self._settle(assessments, assessments)
            health.count_nulls()
            self._worker.stop()
        else:
            self._worker.stop()
            self._settle(assessments, assessments)

    def _settle(self, assessments: Forecast, ids: Container[str]) -> None:
        self._ledger.announce(assessments)
        self._ledger.reuse_all([each for each in assessments.values() if each.node.id in ids])

    def _go(self, settled: set[str]) -> None:
        workspace = self._workspace
        if not workspace.target.is_single_user:
            self._context.wait_for(_STARTING, workspace.target, alone=True)
        self._worker.reply(
            self._worker.parse(),
            action="go",
            gated=[node.id for node in workspace.nodes],
            drop=sorted(workspace.dropped),
            settled=sorted(settled),
            edges=workspace.ordering_edges(),
        )

    def _started(self, question: Message) -> None:
        context = self._context
        assert context.database and context.holder
        with context.database.writing() as connection:
            context.holder.release(connection, _STARTING)
        if self._project.has_run_hooks:
            assessments = _read_stamp_readers(self._worker, self._workspace, _look(self._workspace))
            self._ending.note_other_parents()
            self._ledger.announce(assessments)
        self._workspace.observer.is_busy = True
        self._worker.reply(question)

    def _prepare(self, question: Message, deadline: float | None = None) -> None:
        """Before the compile: takes the node's lease, and reuses it if its record proves enough."""
        context, node = self._context, self._project.nodes[question["node"]]
        if context.is_cancelled():
            self._worker.reply(question, action="skip", status="skipped", message="stopped")
            return
        assessment = self._assess(node)
        if not self._workspace.target.is_single_user:
            if blocker := self._lease(assessment):
                self._wait(
                    question, blocker, deadline or time.monotonic() + context.lease_wait_secs
                )
                return
            if self._absorb_other_runs(assessment):
                # Its inputs may be others now, so it needs its lease again.
                self._prepare(question, deadline)
                return
        if assessment.builds and node.id in context.health.held:
            self._worker.reply(question, action="skip", status="skipped", message="held back")
        elif assessment.builds or assessment.runs_only_hooks:
            self._ledger.decisions[node.id] = assessment
            stale = [node, *self._project.real_parents(node)] if self._has_company else []
            refresh = [each.id for each in stale if each.is_buildable and each.relation]
            self._worker.reply(
                question,
                action="compile",
                refresh=refresh,
                timeless=self._workspace.planner.fingerprinter.needs_timeless_rendering(node),
                copy=self._copies.start_pre_clone(assessment),
            )
        else:
            self._reuse(question, assessment)

    def _assess(self, node: Node, rendering: Rendering | None = None) -> Assessment:
        self._settle_parents(node)
        assessment = self._workspace.planner.assess(node, rendering)
        inputs, observer = assessment.facts.inputs, self._workspace.observer
        if self._settler.settle_for(inputs) | observer.recheck_functions(inputs):
            return self._workspace.planner.assess(node, rendering)
        return assessment

    def _settle_parents(self, node: Node) -> None:
        self._settler.settle_for(parent.key for parent in self._project.real_parents(node))

    def _lease(self, assessment: Assessment) -> str | None:
        assert self._context.holder is not None
        node = assessment.node
        blocker = self._context.holder.acquire(
            node.id,
            self._workspace.target.lease_space,
            writes=[record_key(self._project, node)],
            reads=list(filter(is_relation, assessment.facts.inputs)),
        )
        if blocker is None:
            self._ledger.leased.add(node.id)
        return blocker

    def _wait(self, question: Message, blocker: str, deadline: float) -> None:
        self._has_company = True
        node = self._project.nodes[question["node"]]
        if time.monotonic() >= deadline:
            self._ledger.decisions.pop(node.id, None)
            message = "gave up waiting for another run; see state.lease_wait_secs"
            self._worker.reply(question, action="skip", status="error", message=message)
            return
        if node.id not in self._announced and not node.is_test:
            self._announced.add(node.id)
            self._context.notice(f"{self._project.label(node)} waits for run {blocker}")
        self._waiting.append((question, deadline))

    def _absorb_other_runs(self, assessment: Assessment) -> bool:
        """Reads what other runs have recorded since, and forgets what that makes out of date."""
        workspace = self._workspace
        assert workspace.records is not None
        keys = {record_key(self._project, assessment.node), *assessment.facts.inputs}
        if not workspace.records.load(keys):
            return False
        self._has_company = True
        workspace.observer.forget(keys)
        return True

    def _gate(self, question: Message) -> None:
        node = self._project.nodes[question["node"]]
        rendering = self._renderings[node.id] = Rendering.from_json(question["rendering"])
        assessment = self._copies.settle(self._assess(node, rendering), question)
        self._ledger.decisions[node.id] = assessment
        if self._context.is_cancelled():
            self._worker.reply(question, action="skip", status="skipped", message="stopped")
        elif hooks_touch_deferred(self._workspace, node, rendering):
            message = "a hook may write to a parent in another target; select that parent too"
            self._worker.reply(question, action="skip", status="error", message=message)
        elif assessment.builds:
            has_macros = self._workspace.planner.fingerprinter.has_own_materialization_macros(node)
            if assessment.may_write_anywhere or has_macros:
                self._settler.stop_waiting()
            self._context.lineage.compiled(node.id, rendering.sql)
            self._hashes.before_build(assessment)
            self._proofs.before_build(assessment, rendering)
            self._ledger.start([assessment], question["thread"])
            self._worker.reply(question, action="build", copy=self._copies.source(assessment))
        elif assessment.runs_only_hooks:
            self._worker.reply(question, action="hooks", status="success", message="REUSED")
        else:
            self._reuse(question, assessment)

    def _reuse(self, question: Message, assessment: Assessment) -> None:
        self._ledger.reuse(assessment)
        check = assessment.standing_record.check if assessment.standing_record else None
        self._worker.reply(
            question,
            action="reuse",
            status=check.status if check else "success",
            failures=(check.failures or 0) if check else None,
            message="REUSED: the recorded result stands" if check else "REUSED",
        )

    def _result(self, question: Message) -> None:
        node = self._project.nodes.get(question["node"])
        rendering = self._renderings.pop(question["node"], None)
        flaw = None
        if node is not None and node.id not in self._ledger.finished:
            self._settle_parents(node)
            result = NodeResult.from_json(question["result"])
            assessment = self._ledger.decisions.get(node.id)
            if rendering is None or assessment is None:
                self._ledger.finish(node, result)
            elif node.is_test:
                self._ledger.decisions[node.id] = self._with_effects(assessment, question)
                self._ledger.finish(node, result)
            elif node.id in self._ledger.started:
                flaw = self._after_build(assessment, rendering, result, question)
            elif assessment.runs_only_hooks and result.status == "success":
                self._forget_hooked(assessment)
                self._ledger.reuse(assessment)
            else:
                self._ledger.finish(node, result)
        self._worker.reply(question, flaw=flaw)

    def _forget_hooked(self, assessment: Assessment) -> None:
        written = self._workspace.planner.inputs.written_by_hooks(assessment.facts.code)
        self._workspace.observer.forget(written)

    def _with_effects(self, assessment: Assessment, result: Message) -> Assessment:
        """Takes in what the node really sent, and forgets the looks that this makes outdated."""
        planner, observer = self._workspace.planner, self._workspace.observer
        assessment = planner.with_sent(assessment, Sent(**result.get("sent", {})))
        if assessment.may_write_anywhere:
            observer.doubt_all()
        if SETS_FOR_ALL in assessment.facts.code.analysis.statements:
            observer.recheck_session()
        self._forget_hooked(assessment)
        return planner.after_hooks(assessment)

    def _after_build(
        self, assessment: Assessment, rendering: Rendering, result: NodeResult, question: Message
    ) -> str | None:
        """Returns why the node must fail, though dbt saw nothing wrong."""
        node, workspace = assessment.node, self._workspace
        if (other_branch := question.get("other_branch")) is not None:
            assessment = workspace.planner.with_other_branch(assessment, rendering, other_branch)
            self._proofs.note_incremental_branch(node, other_branch)
        expected = assessment.facts.code.analysis.sent
        assessment = self._ledger.decisions[node.id] = self._with_effects(assessment, question)
        if question.get("copy_error") and assessment.donor:
            self._hashes.start_over(replace(assessment, donor=None))
        elif assessment.facts.code.analysis.sent != expected:
            self._hashes.start_over(assessment)
        if assessment.donor is None:
            self._settler.add(node, result)
            return None
        workspace.observer.after_build([node])
        flaw = self._copies.finish(node, question.get("copy_error"))
        self._ledger.finish(node, replace(result, status="error", message=flaw) if flaw else result)
        return flaw

    def _executed(self, question: Message) -> None:
        self._settler.settle()
        self._ledger.doubt_moved_inputs()
        views = self._workspace.views_at_risk(self._ledger.started)
        if views and not self._context.is_cancelled():
            self._workspace.observer.after_build([], also=views)
            self._ending.note_dropped(views)
        self._context.health.count_nulls()
        self._worker.reply(question)

    def _ended(self, question: Message) -> None:
        if not self._context.is_cancelled():
            self._settler.adopt_fittings()
        self._worker.reply(question)

    def _end(self, message: Message) -> Ending:
        ending = self._ending
        if self._workspace.nodes and not self._ledger.decisions and not self._ledger.finished:
            raise self._context.dbt_failure(self._context.redactor.line(message.get("error")))
        if message["type"] == "gone":
            ending.error = "dbt ended without finishing"
        elif message["error"]:
            ending.error = self._context.redactor.line(message["error"])
        elif not message["succeeded"]:
            ending.dbt_failed = True
        return ending
