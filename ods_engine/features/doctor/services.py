"""Checks of the state store and the OpenLineage backend."""

import os
from contextlib import closing, suppress
from pathlib import Path

from ods_engine.config.settings import Settings
from ods_engine.features.doctor.check_result import DoctorResult, fact, finding, from_error, ok
from ods_engine.features.doctor.configuration import store_place
from ods_engine.features.openlineage.configuration import Backend, find_backend
from ods_engine.store import maintenance
from ods_engine.store.database import Database
from ods_engine.store.outbox import Outbox
from ods_engine.store.tables import SCHEMA_VERSION
from ods_engine.utils.errors import ErrorCode, OdsError

_TIMEOUT_SECS = 5
_UNUSABLE = "ODS-W0610"


def database(settings: Settings) -> DoctorResult:
    """Checks that the store is sound and that a run could write to it."""
    report, where = maintenance.doctor(settings.store), store_place(settings)
    if report.problems:
        is_newer = all(problem.kind == "newer_schema" for problem in report.problems)
        return finding(
            ErrorCode.STORE_UNAVAILABLE if is_newer else ErrorCode.STORE_DAMAGED,
            report.problems[0].message,
            report.advice[0] if is_newer else "`ods state doctor` says how to recover",
            where,
        )
    if (blocked := _unwritable(settings.store.path)) is not None:
        hint = "check its permissions, or name another with --state-db"
        message = f"a run couldn't write the store: `{settings.show(blocked)}` doesn't allow it"
        return finding(ErrorCode.STORE_UNAVAILABLE, message, hint, where)
    if report.store_schema is None:
        return ok("there is none yet; the first run makes it", where)
    return ok(
        "sound",
        where,
        fact("schema_version", f"{report.store_schema.version} (this ODS: {SCHEMA_VERSION})"),
        fact("scopes", len(report.scopes)),
        fact("copies", len(report.copies)),
    )


def openlineage(settings: Settings) -> DoctorResult:
    """Checks the OpenLineage setup and backlog. It only warns, as lineage can't fail a build."""
    try:
        backend = find_backend(settings.env, settings.working_dir)
        if backend is None:
            return DoctorResult("skipped", "no backend is configured, so no events are sent")
        from ods_engine.features.openlineage.client import Client  # Slow to import.

        Client(backend).close()
    except OdsError as error:
        return from_error(error, code=_UNUSABLE)
    evidence = [fact("backend", backend.display)]
    counts = {name: count for name, count in _backlog(settings, backend).items() if count}
    if counts:
        evidence += [fact(name, count) for name, count in counts.items()]
        hint = "`ods lineage flush` sends them, and says what stops it"
        message = f"{sum(counts.values())} events have not been delivered"
        return finding("ODS-W0611", message, hint, *evidence)
    return ok(f"events go to {backend.display}", *evidence)


def openlineage_backend(settings: Settings) -> DoctorResult:
    """Checks that an HTTP backend answers at all. It sends no event and no credential."""
    import requests  # Slow to import.

    backend = None
    with suppress(OdsError):
        backend = find_backend(settings.env, settings.working_dir)
    if backend is None or backend.config["transport"]["type"] != "http":
        return DoctorResult("skipped", "no HTTP backend is configured")
    verify = backend.config["transport"].get("verify", True)
    try:
        requests.head(backend.display, timeout=_TIMEOUT_SECS, verify=verify)
    except (OSError, ValueError) as error:
        message = f"{backend.display} can't be reached ({type(error).__name__})"
        return finding("ODS-W0612", message, "runs go on, and their events wait in the store")
    return ok(f"{backend.display} answers")


def _unwritable(path: Path | None) -> Path | None:
    """SQLite writes its file, and its log in the same folder."""
    if path is None:
        return None
    folder = next(each for each in path.parents if each.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        return folder
    return path if path.exists() and not os.access(path, os.W_OK) else None


def _backlog(settings: Settings, backend: Backend) -> dict[str, int]:
    """A store that can't be read has a check of its own."""
    with suppress(OdsError), closing(Database(settings.store, read_only=True)) as store:
        if store.schema_version() == SCHEMA_VERSION:
            found = Outbox(store, backend.key).backlog()
            return {
                "waiting": found.waiting,
                "refused": found.refused,
                "for_other_backends": found.elsewhere,
            }
    return {}
