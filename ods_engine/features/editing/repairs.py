"""Finds what the last run or pending drift broke, and the renames that explain it."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from ods_engine.features.drift.source_history import load_source_history
from ods_engine.features.drift.versions import pending_changes
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.column_rename import follow_renames
from ods_engine.features.editing.model_rename import follow_model
from ods_engine.features.editing.workspace import Place, Workspace
from ods_engine.features.failures.past_runs import last_failures
from ods_engine.lineage.changes import Difference
from ods_engine.lineage.impact import Risk
from ods_engine.project.jinja_reach import has_jinja
from ods_engine.project.node import Node
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.model import TableColumns
from ods_engine.utils.errors import OdsError

#: The kinds of failure that an edit can mend. A failed test is about the data.
_IN_CODE = ("compilation", "dependency", "database")


class Fault(NamedTuple):
    """Something broken that lineage can't mend."""

    #: None for the project as a whole.
    node: Node | None
    message: str
    is_in_code: bool = True


class Repair:
    """The change that lineage can make, and the faults that remain after it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._graph = workspace, workspace.graph
        self._renames: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._guesses: list[str] = []
        #: By source, the columns that it was last seen to have.
        self.listings: dict[str, TableColumns] = {}
        self.unsettled: list[Fault] = []
        if workspace.index.problem is not None:
            self.change = self._after_moved_models()
        else:
            self._read_drift()
            self._read_failures()
            self.change = follow_renames(
                Workspace(workspace.index, {}, self.listings), self._renames
            )
            self.change.notes = [*self._guesses, *self.change.notes] if self.change.paths else []

    def leave_unsettled(self, change: Change) -> None:
        """Lists in a change the faults that remain."""
        index = self._workspace.index
        for node, why, _ in self.unsettled:
            change.leave(Place(index.path(node) if node else index.own_files[0]), why)

    def _after_moved_models(self) -> Change:
        """A model whose file is gone, and whose code is in a new file, has been renamed."""
        workspace, index, change = self._workspace, self._workspace.index, Change(self._workspace)
        new = [p for p in index.own_files if p.suffix == ".sql" and not index.nodes_in(p)]
        for model in filter(index.is_own, workspace.project.of_kind("model")):
            paths = [] if index.path(model).exists() else new
            same = [p for p in paths if workspace.read(p).split() == model.code.split()]
            if len(same) == 1 and same[0].stem != model.name and same[0].stem.isidentifier():
                follow_model(change, model, same[0].stem)
        if not change.paths and index.problem:
            self.unsettled.append(Fault(None, index.problem.message))
        return change

    def _read_drift(self) -> None:
        fold, removed = rules_for(self._graph.dialect).fold, dict[str, Difference]()
        for _, source, _ in load_source_history(self._workspace.index.settings).sources:
            dataset, shape = (
                self._graph.datasets.get(source.id),
                source.latest and source.latest.shape,
            )
            if dataset is None or not source.base or not shape:
                continue
            self.listings[source.id] = {fold(name, True): kind for name, kind in shape.columns}
            for each in pending_changes(source):
                old, new = fold(each.column or "", True), fold(each.likely_renamed_to or "", True)
                if each.kind != "removed" or each.within:
                    continue
                # The name is from outside the project, and dbt would run any Jinja in it.
                if new and new.isprintable() and not has_jinja(new):
                    self._renames[source.id][old] = new
                    self._guesses.append(
                        f"{dataset.name} lost `{old}` and gained `{new}`, which ODS takes for a "
                        "rename by its type, and its position or its name"
                    )
                else:
                    removed.setdefault(source.id, Difference()).mark(old, "removed")
        problems = self._workspace.index.analyser.analyse(removed).problems
        self.unsettled += (Fault(p.node, p.message) for p in problems if p.risk is Risk.CERTAIN)

    def _read_failures(self) -> None:
        workspace, nodes = self._workspace, self._workspace.project.nodes
        by_public_id = {node.public_id: node for node in nodes.values()}
        failures = []
        with suppress(OdsError):
            failures = last_failures(workspace.index.settings)
        for failure in failures:
            facts = (each.data or {} for each in failure.evidence)
            losses = [x for f in facts if f.get("kind") == "missing_columns" for x in f["columns"]]
            for loss in (each for each in losses if len(each["renamed_to"]) == 1):
                if dataset := self._graph.datasets.get(loss["upstream"]):
                    old, new = (
                        self._graph.spell(dataset, n) for n in (loss["column"], *loss["renamed_to"])
                    )
                    if old not in (dataset.columns or ()) or old in dataset.stored_only:
                        self._renames[dataset.id][old] = new
            node = by_public_id.get(failure.node or "")
            reads = {p.id for p in workspace.project.inlined_ancestry(node)} if node else set()
            is_about_columns = losses or failure.symptom == "missing_column"
            below = {*self._renames, *self._graph.below(self._renames)}
            is_known = any(node == each.node for each in self.unsettled)
            if (
                not (is_about_columns and reads & below)
                and not is_known
                and (node or not failure.node)
            ):
                said = (
                    f" dbt said: {failure.engine_message.message}" if failure.engine_message else ""
                )
                self.unsettled.append(
                    Fault(node, failure.summary + said, failure.category in _IN_CODE)
                )
