"""Keeps the last good view of a project, and reloads it when its files or its state change."""

import logging
import threading
import time
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from ods_engine.config.settings import Settings
from ods_engine.context.reload_cache import file_mark
from ods_engine.context.store_watch import StoreState, StoreWatch
from ods_engine.features.dashboard.node_status import statuses_under
from ods_engine.features.dashboard.view import DashboardAnalysis, View, shown_error
from ods_engine.features.lineage.service import Lineage
from ods_engine.lineage.cache_folder import MemoryFolder
from ods_engine.lineage.warehouse_columns import LISTINGS
from ods_engine.utils.digests import digest
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.paths import typed_path

log = logging.getLogger(__name__)

POLL_EVERY_SECS = 1.0
#: Where runs overlap and the store is never quiet, this is the least time between reloads.
BUSY_RELOAD_SECS = 30.0


class _Marks(NamedTuple):
    """Something of each input that changes when it does."""

    artifacts: Hashable
    sources: Hashable
    #: The store as it bears on this environment.
    state: Hashable
    #: Any write to the store, whoever made it.
    writes: Hashable

    @property
    def own(self) -> Hashable:
        return self.artifacts, self.sources, self.state


class Dashboard:
    """The long-lived source of the dashboard's views.

    Thread-safe. It runs no dbt, reaches no warehouse, and changes no file and no store.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        dialect: str | None = None,
        observed: str | Path | None = None,
        trust_observed: bool = False,
        sources: str | Path | None = None,
        vars: Mapping[str, Any] | None = None,
    ) -> None:
        self.settings = replace(settings, traceless=True)
        #: Set it before the first view is loaded.
        self.remote = False
        #: Why the last reload failed, fit to show. None when it didn't.
        self.reload_error: str | None = None
        self._vars = vars or {}
        self._sources = sources
        self._options: dict[str, Any] = {"dialect": dialect, "observed": observed, "vars": vars}
        self._options["trust_observed"] = trust_observed
        #: For the offline explorer. As in any lineage command, it saves its analysis.
        self.new_lineage = partial(Lineage, settings, **self._options)
        self._memory = MemoryFolder(settings.target_dir)
        here, target_dir = settings.working_dir, settings.target_dir
        self._artifacts = [target_dir / name for name in ("manifest.json", *LISTINGS)]
        self._artifacts += [typed_path(here, observed)] if observed else []
        self._sources_path = here / sources if sources else target_dir / "sources.json"
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None
        self._view: View | None = None
        self._store_state = StoreState()
        self._seen: _Marks | None = None
        self._tried: _Marks | None = None
        self._analysed: Hashable = None
        self._failure: OdsError | None = None
        self._tried_at = 0.0
        self._tried_head: int | None = None

    @property
    def view(self) -> View:
        """The last view that loaded. It raises only while there has never been one."""
        if self._view is None:
            self.refresh()
        if self._view is None:
            assert self._failure is not None
            raise self._failure.with_traceback(None)
        return self._view

    @property
    def has_view(self) -> bool:
        """Whether a view has ever loaded."""
        return self._view is not None

    @property
    def is_closed(self) -> bool:
        """Whether `close` has been called. A response that streams ends when this is true."""
        return self._closed.is_set()

    def refresh(self, *, patient: bool = False) -> None:
        """Reloads whatever has changed. `patient` waits for runs to end, and writes to settle."""
        with self._lock:
            view = self._view
            state = self._store_state = self._store.poll(view.scope if view else None)
            before, marks = self._seen, self._marks(state)
            self._seen = marks
            is_due = view is None or not patient or self._is_due(state, marks, before)
            if is_due and marks != self._tried:
                self._reload(marks)
            if self._view and self._view.database is not self._store_state.database:
                # A first run must be followed live, so a new store can't wait for its end.
                self._view = self._new_view(self._view.analysis, marks)

    def watch(self) -> None:
        """Keeps the view current, in a thread, until `close`."""
        with self._lock:
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="ods-watch", daemon=True)
                self._watcher.start()

    def close(self) -> None:
        """Stops watching, ends the streams and closes the store."""
        self._closed.set()
        self._store.close()

    @cached_property
    def _store(self) -> StoreWatch:
        """Not sooner, since the offline explorer needs no store."""
        return StoreWatch(self.settings.store)

    def _watch(self) -> None:
        while not self._closed.wait(POLL_EVERY_SECS):
            try:
                self.refresh(patient=True)
                if self._view is not None:
                    self._view.keep_planned()
            except Exception:
                log.exception("couldn't check for changes")

    def _marks(self, state: StoreState) -> _Marks:
        return _Marks(
            artifacts=tuple(file_mark(path) for path in self._artifacts),
            sources=file_mark(self._sources_path),
            state=(state.head, state.is_busy, state.error and str(state.error)),
            writes=state.writes,
        )

    def _is_due(self, state: StoreState, marks: _Marks, before: _Marks | None) -> bool:
        """Other environments' runs can write for hours. They neither delay nor cause a reload."""
        assert before is not None and self._tried is not None
        has_waited = time.monotonic() - self._tried_at >= BUSY_RELOAD_SECS
        if has_waited and state.head != self._tried_head:
            return True
        if state.is_busy or marks.own != before.own:
            return False
        if marks.own != self._tried.own:
            return True
        return has_waited if state.is_busy_elsewhere else marks == before

    def _reload(self, marks: _Marks) -> None:
        last = self._view
        try:
            is_kept = last is not None and self._still_stands(last.analysis, marks)
            analysis = last.analysis if last and is_kept else self._analyse()
            if last is None:
                self._store_state = self._store.poll(
                    self.settings.scope(analysis.graph.project.name)
                )
                now = self._marks(self._store_state)
                marks = self._seen = marks._replace(state=now.state, writes=now.writes)
            view = self._new_view(analysis, marks)
            if last is not None:
                _ = view.planned  # Open pages are about to ask for it, all at once.
            self._view, self._analysed, self.reload_error = view, marks.artifacts, None
        except OdsError as error:
            self._fail(error)
        except Exception as error:
            log.exception("couldn't load the project")
            self._fail(OdsError(ErrorCode.INTERNAL, f"loading failed: {type(error).__name__}"))
        self._tried, self._tried_at, self._tried_head = (
            marks,
            time.monotonic(),
            self._store_state.head,
        )

    def _still_stands(self, analysis: DashboardAnalysis, marks: _Marks) -> bool:
        can_learn = analysis.lacks_store and self._store_state.database is not None
        return marks.artifacts == self._analysed and not can_learn

    def _analyse(self) -> DashboardAnalysis:
        lineage = Lineage(self.settings, memory=self._memory, **self._options)
        graph = lineage.loader.graph
        is_partial = any(each.is_opaque for each in graph.queries)
        return DashboardAnalysis(
            lineage, graph, lacks_store=is_partial and self._store_state.database is None
        )

    def _new_view(self, analysis: DashboardAnalysis, marks: _Marks) -> View:
        error = self._store_state.error
        if error is not None:
            log.warning("couldn't read the state: %s", error)
        return View(
            settings=self.settings,
            analysis=analysis,
            database=self._store_state.database,
            store_error=shown_error(error, self.remote) if error else None,
            generation=self._view.generation + 1 if self._view else 1,
            stamp=digest(repr(marks))[:16],
            remote=self.remote,
            sources=self._sources,
            vars=self._vars,
            is_busy=lambda: self._store_state.is_busy,
            prepare=statuses_under,
        )

    def _fail(self, error: OdsError) -> None:
        if self._view is not None:
            log.warning("couldn't reload, so the last good view stays: %s", error)
        self._failure, self.reload_error = error, shown_error(error, self.remote)
