"""Gets a run its project and selection: from the last parse where that stands, else from dbt."""

from ods_engine.context.planner_settings import digest_key
from ods_engine.dbt.worker_client import Message, Worker, WorkerUnusableError
from ods_engine.project.graph import Project
from ods_engine.project.parse_cache import SavedParse
from ods_engine.runs.context import RunContext
from ods_engine.runs.preload import Preloaded, head_start
from ods_engine.utils.digests import keyed_digest
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import ProbeFailure


class OutdatedError(Exception):
    """dbt_project.yml or its like changed after dbt had read it. Nothing has been built."""


class ManifestLoader:
    def __init__(self, context: RunContext, worker: Worker) -> None:
        self._context, self._worker = context, worker
        self._target_dir = context.settings.target_dir
        self.project: Project
        self.selected: list[str]
        self.head_start = Preloaded()
        self._saved = self._recall()
        self._configured = self._expect(worker.pause())
        #: False while the project and the selection come from the last parse alone.
        self._is_confirmed = False
        if self._saved and not self._stands(self._saved, self._configured):
            self._forget()
        known = self._saved.selections.get(self._selection) if self._saved else None
        if known is None:
            self.confirm()
        else:
            self.selected = known

    def confirm(self) -> bool:
        """Has dbt parse, if it hasn't. False when that gave another project than was recalled."""
        if self._is_confirmed:
            return True
        self._is_confirmed = True
        if not self._worker.is_parsed:
            self._context.notice("dbt is parsing the project")
        parsed = self._expect(self._worker.parse())
        self.selected, saved = parsed["selected"], self._saved
        if saved and self._stands(saved, parsed):
            return saved.selections.get(self._selection) == self.selected
        if saved:
            self._forget()
        project = self._worker.project()
        if isinstance(project, ProbeFailure):
            raise self._context.dbt_failure(project.message)
        self.project = project
        return False

    def remember(self) -> None:
        """Call it once the project is settled and the store, which has the digest key, is open."""
        saved, selection, self._saved = self._saved, self._selection, None
        if not self._worker.is_parsed:
            assert saved is not None
            saved.stand_for_parse(self._target_dir)
        elif self._context.database is not None:
            parsed = self._worker.parse()
            if saved is None and (inputs := self._inputs(parsed, parsed.get("env", []))):
                saved = SavedParse(inputs, parsed["env"], {}, self._worker.manifest())
            if saved is not None and saved.selections.get(selection) != self.selected:
                saved.with_selection(selection, self.selected).save(self._target_dir)

    @property
    def invocation_id(self) -> str | None:
        return self._configured.get("invocation_id") or self.project.invocation_id

    def _recall(self) -> SavedParse | None:
        """While dbt is still starting."""
        saved = SavedParse.load(self._target_dir) if self._context.database else None
        if saved is None or (project := saved.project()) is None:
            return None
        self.project = project
        self.head_start = head_start(self._context, project, self._worker.has_news)
        return saved

    def _forget(self) -> None:
        """Before the new project is read, so that the two are never in memory together."""
        del self.project
        self._saved, self.head_start = None, Preloaded(self.head_start.records)

    @property
    def _selection(self) -> str:
        return self._keyed(self._configured.get("selection"))

    def _stands(self, saved: SavedParse, message: Message) -> bool:
        return self._inputs(message, saved.env) == saved.inputs

    def _inputs(self, message: Message, env_names: list[str]) -> str | None:
        if message["inputs"] is None:
            return None
        (env,) = self._worker.ask([probes.environment(env_names)])
        return None if isinstance(env, ProbeFailure) else self._keyed(message["inputs"], env)

    def _keyed(self, *values: object) -> str:
        return keyed_digest(digest_key(self._context.settings, self._context.database), *values)

    def _expect(self, message: Message) -> Message:
        context = self._context
        if message.get("is_outdated") and not context.is_cancelled():
            raise OutdatedError(message["error"])
        if message["type"] == "finished" or context.is_cancelled():
            raise context.dbt_failure(context.redactor.line(message.get("error")))
        if message["type"] not in ("configured", "parsed"):
            raise WorkerUnusableError(message.get("reason") or "it ended before dbt had parsed")
        return message
