"""`Editor`, behind `ods agent`: plans an edit, has it reviewed, and writes it on consent."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ods_engine.config.settings import Settings
from ods_engine.features.ci.service import EditReview
from ods_engine.features.editing.additions import add_descriptions, add_tests
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.column_rename import rename_column
from ods_engine.features.editing.model_rename import rename_model
from ods_engine.features.editing.project_index import ProjectIndex
from ods_engine.features.editing.proposals import RepairTask
from ods_engine.features.editing.repairs import Repair, drifted_sources
from ods_engine.features.editing.workspace import Workspace
from ods_engine.features.lineage.project_cache import ProjectCache
from ods_engine.redaction import Redactor
from ods_engine.results.editing import EditedFile, EditReport, LeftToDo
from ods_engine.results.review import ReviewReport
from ods_engine.utils.wording import listed

if TYPE_CHECKING:
    from ods_engine.runs.session import Session


class Edit:
    """A planned edit. `report` has its diff and its review. Only `write` changes files."""

    def __init__(
        self, change: Change, review: ReviewReport | None, warnings: Sequence[str]
    ) -> None:
        self._change, show = change, change.show
        errors = [each for each in (review.findings if review else ()) if each.severity == "error"]
        self.report = EditReport(
            notes=change.notes,
            files=[
                EditedFile(
                    file=show(path),
                    moved_to=show(change.moves[path]) if path in change.moves else None,
                    diff=change.diff(path),
                )
                for path in change.paths
            ],
            left=[
                LeftToDo(file=show(p), line=line, reason=why) for p, line, why in change.leftovers
            ],
            complete=not (change.leftovers or errors),
            review=review,
            warnings=list(warnings),
        )

    def write(self) -> EditReport:
        """Writes every file, or raises and leaves them all as they were."""
        self._change.write()
        return self.report.model_copy(update={"written": True})


class Editor:
    """Plans edits of the project as it is on disk. It never connects to the warehouse."""

    def __init__(self, settings: Settings, session: "Session", vars: Mapping[str, Any]) -> None:
        self.settings, self._vars = settings, vars
        self._cache = ProjectCache(settings, None, {"vars": vars}, session)

    def rename(self, name: str, new: str) -> Edit:
        """Renames `MODEL.COLUMN`, or a `MODEL`, through its readers, tests and YAML."""
        workspace = self._workspace()
        dataset, column = workspace.graph.find_column(name, optional=True)
        if column is None and dataset.node:
            return self._reviewed(rename_model(workspace, dataset.node, new))
        if dataset.kind == "source":
            listings = {source.id: columns for source, columns in drifted_sources(workspace)}
            workspace = Workspace(workspace.index, {}, listings)
        return self._reviewed(rename_column(workspace, dataset, column or "", new))

    def fix(self, propose: Callable[[RepairTask], str] | None = None) -> Edit:
        """Repairs what the last run or pending drift broke.

        `propose` gets what lineage can't settle. It tries edits with the task's `check`, and
        returns a sentence about how that went.
        """
        repair = Repair(self._workspace(must_parse=False))
        change, review, warnings = repair.change, None, []
        reviewer = self._reviewer()
        task = RepairTask(repair, reviewer)
        said = propose(task) if propose and task.faults else None
        if task.accepted:
            change, review, mended = task.accepted
            change.notes.append(f"a language model proposes: {said}")
            repair.unsettled = [each for each in repair.unsettled if each not in mended]
        elif said:
            warnings.append(said)
        repair.leave_unsettled(change)
        if review is None and change.paths:
            review = reviewer(change)
        return Edit(change, review, warnings)

    def document(self, models: Sequence[str] = ()) -> Edit:
        """Carries descriptions down to the columns that pass through these models, or all."""
        workspace = self._workspace()
        chosen = _chosen(workspace, models)
        return self._reviewed(add_descriptions(workspace, chosen), _unseen(workspace, chosen))

    def test(self, models: Sequence[str] = (), infer: bool = False) -> Edit:
        """Adds the tests that `erd validate` proposes. `infer` adds its guesses from names."""
        workspace = self._workspace()
        chosen = _chosen(workspace, models)
        return self._reviewed(add_tests(workspace, chosen, infer), _unseen(workspace, chosen))

    def redact(self, text: str) -> str:
        """Takes secrets, vars and the environment's values out of a text that is to be sent."""
        return self._redactor.outbound(text)

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self._vars, self.settings.env, self.settings.project_dir)

    def _workspace(self, must_parse: bool = True) -> Workspace:
        self._cache.update()
        if self._cache.problem and (must_parse or not self._cache.runs_dbt):
            raise self._cache.problem
        return Workspace(self._cache.consistently(lambda: ProjectIndex(self._cache)))

    def _reviewer(self) -> Callable[[Change], ReviewReport]:
        reviews = EditReview(self._cache.settings, self._vars)

        def review(change: Change) -> ReviewReport:
            contents = {change.moves.get(path, path): change.content(path) for path in change.paths}
            return reviews.of({**dict.fromkeys(change.moves), **contents})

        return review

    def _reviewed(self, change: Change, warnings: Sequence[str] = ()) -> Edit:
        return Edit(change, self._reviewer()(change) if change.paths else None, warnings)


def _unseen(workspace: Workspace, chosen: set[str]) -> list[str]:
    """Warns of the models whose SQL only the warehouse, or a dbt command, can give."""
    models = (each for each in workspace.project.of_kind("model") if each.id in chosen)
    names = [m.name for m in models if not (m.is_python or workspace.graph.datasets[m.id].sql)]
    return [f"ODS has no SQL for {listed(names, 3)}: run `dbt compile` first"] if names else []


def _chosen(workspace: Workspace, names: Sequence[str]) -> set[str]:
    return {workspace.graph.find(name).id for name in names} or set(workspace.graph.datasets)
