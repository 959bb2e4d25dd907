"""Finds what the last run or pending drift broke, and the renames that explain it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ods_engine.context.project_context import existing_store
from ods_engine.features.drift.source_history import load_source_history
from ods_engine.features.drift.versions import pending_changes
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.column_rename import follow_renames
from ods_engine.features.editing.model_rename import follow_model
from ods_engine.features.editing.rename_evidence import PastBuilds, source_renamed
from ods_engine.features.editing.unknown_names import place_of_problem, unknown_columns
from ods_engine.features.editing.workspace import Place, Workspace
from ods_engine.features.failures.past_runs import last_failures
from ods_engine.lineage.changes import Difference
from ods_engine.lineage.impact import Risk
from ods_engine.models.table_schemas import TrackedSource
from ods_engine.project.jinja_reach import has_jinja
from ods_engine.project.node import Node
from ods_engine.results.failures import FailureExplanation
from ods_engine.sql.columns.dialects import rules_for
from ods_engine.sql.columns.model import TableColumns
from ods_engine.store.runs import Runs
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
            return
        failures = []
        with suppress(OdsError):
            failures = last_failures(workspace.index.settings)
        self._read_drift()
        self._read_renames(failures)
        self.change = follow_renames(Workspace(workspace.index, {}, self.listings), self._renames)
        self.change.notes = [*self._guesses, *self.change.notes] if self.change.paths else []
        self._keep_unmended(failures)

    def after(self, change: Change) -> Workspace:
        """The project as a change leaves it."""
        texts = {path: change.text(path) for path in change.paths}
        return Workspace(self._workspace.index, texts, self.listings)

    def leave_unsettled(self, change: Change) -> None:
        """Lists in a change the faults that remain."""
        index = self._workspace.index
        for node, why, _ in self.unsettled:
            place = Place(index.path(node)) if node else place_of_problem(index)
            change.leave(place or Place(index.project_file), why)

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
        fold, removed = (
            rules_for(self._graph.dialect).fold,
            defaultdict[str, Difference](Difference),
        )
        hints = {}
        for source, columns in drifted_sources(self._workspace):
            self.listings[source.id] = columns
            shape = source.base and source.base.shape
            before = [fold(name, True) for name, _ in shape.columns] if shape else []
            for each in pending_changes(source):
                if each.kind != "removed" or each.within:
                    continue
                old, new = fold(each.column or "", True), fold(each.likely_renamed_to or "", True)
                name = self._graph.datasets[source.id].name
                # The name is from outside the project, and dbt would run any Jinja in it.
                is_usable = new and new.isprintable() and not has_jinja(new)
                if is_usable and source_renamed(before, list(columns), old, new):
                    self._renames[source.id][old] = new
                    self._guesses.append(
                        f"{name} lost `{old}` and gained `{new}`, which ODS takes for a "
                        "rename by its type, and its position or its name"
                    )
                    continue
                removed[source.id].mark(old, "removed")
                if old.isidentifier() and new.isidentifier():
                    command = f"ods agent rename {name}.{old} {new}"
                    hints[old] = f". If `{new}` is the same column, run `{command}`"
        for problem in self._workspace.index.analyser.analyse(dict(removed)).problems:
            if problem.risk is Risk.CERTAIN:
                message = problem.message + hints.get(problem.column or "", "")
                self.unsettled.append(Fault(problem.node, message))

    def _read_renames(self, failures: list[FailureExplanation]) -> None:
        """Finds the models' columns whose new names made a reader fail."""
        settings, project = self._workspace.index.settings, self._workspace.project
        losses = [loss for each in failures for loss in _losses(each)]
        with existing_store(settings) as database:
            if database is None:
                return
            builds = PastBuilds(Runs(database), settings.scope(project.name), project)
            for loss in losses:
                dataset = self._graph.datasets.get(loss["upstream"])
                if dataset is None or dataset.node is None:
                    continue
                old = self._graph.spell(dataset, loss["column"])
                is_gone = old not in (dataset.columns or ()) or old in dataset.stored_only
                names = [n for n in loss["renamed_to"] if builds.renamed(dataset.node, old, n)]
                if is_gone and len(names) == 1:
                    self._renames[dataset.id][old] = self._graph.spell(dataset, names[0])

    def _keep_unmended(self, failures: list[FailureExplanation]) -> None:
        project, after = self._workspace.project, self.after(self.change)
        by_public_id = {node.public_id: node for node in project.nodes.values()}
        renamed = {*self._renames, *self._graph.below(self._renames)}

        def is_mended(node: Node, failure: FailureExplanation) -> bool:
            misses = (each for q in after.queries(node) for each in unknown_columns(after, q))
            return (
                (failure.symptom == "missing_column" or bool(_losses(failure)))
                and any(each.id in renamed for each in project.inlined_ancestry(node))
                and not any(misses)
            )

        for failure in failures:
            node = by_public_id.get(failure.node or "")
            is_deleted = failure.node and node is None
            is_listed = any(node == each.node for each in self.unsettled)
            if is_deleted or is_listed or (node and is_mended(node, failure)):
                continue
            said = f" dbt said: {failure.engine_message.message}" if failure.engine_message else ""
            self.unsettled.append(Fault(node, failure.summary + said, failure.category in _IN_CODE))


def drifted_sources(workspace: Workspace) -> Iterator[tuple[TrackedSource, TableColumns]]:
    """Yields each source with a pending change, and the columns that it was last seen to have."""
    fold = rules_for(workspace.graph.dialect).fold
    for _, source, _ in load_source_history(workspace.index.settings).sources:
        shape = source.latest and source.latest.shape
        if source.id in workspace.graph.datasets and source.base and shape:
            yield source, {fold(name, True): kind for name, kind in shape.columns}


def _losses(failure: FailureExplanation) -> list[Any]:
    """The columns that a failed node reads, and that its parents no longer have."""
    facts = (each.data or {} for each in failure.evidence)
    return [loss for f in facts if f.get("kind") == "missing_columns" for loss in f["columns"]]
