"""Lists every doctor check with those that it depends on, and runs them."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from ods_engine.config import Config, load_config
from ods_engine.config.settings import Settings, resolve_settings
from ods_engine.context.planner_settings import declarations
from ods_engine.context.project_context import ProjectContext, artifact_project
from ods_engine.dbt.invocation import parse_vars, usage_error
from ods_engine.features.doctor import (
    artifacts,
    capabilities,
    configuration,
    installed_dbt,
    services,
    target,
)
from ods_engine.features.doctor.check_result import DoctorResult, fact, finding, from_error
from ods_engine.planning.warehouse_state import WarehouseState
from ods_engine.project.graph import Project
from ods_engine.results.doctor import Checkup, CheckupReport, CheckupScope, CheckupStatus
from ods_engine.store.database import Database
from ods_engine.store.tables import SCHEMA_VERSION
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.paths import typed_path
from ods_engine.warehouses.registry import warehouse_for

PROVIDERS = ("dbt", "databricks", "sqlite", "postgres", "openlineage")
_SETTING_NAMES = {"dbt": "program", "dbt_profile": "profile"}


@dataclass
class DoctorContext:
    """What the checks look at. Each part is fetched by the first check that needs it."""

    places: Mapping[str, str | Path | None]
    working_dir: Path
    env: Mapping[str, str]
    profile: str | None
    vars: str | Mapping[str, Any] | None
    stack: ExitStack

    @cached_property
    def config(self) -> Config:
        """The loaded configuration."""
        return load_config(self.working_dir, self.env, self.profile)

    @cached_property
    def settings(self) -> Settings:
        """The settings that the flags, variables and configuration resolve to."""
        return resolve_settings(self.places, self.working_dir, self.config, self.env)

    @cached_property
    def project(self) -> Project:
        """The project as its manifest has it."""
        return artifact_project(self.settings)

    @cached_property
    def dbt(self) -> installed_dbt.InstalledDbt:
        """The dbt that is installed."""
        return installed_dbt.find_dbt(self.settings)

    @cached_property
    def connection(self) -> target.DoctorConnection:
        """A started dbt, shared by all the checks that need one."""
        return target.DoctorConnection(self.settings, self.dbt, self.vars, self.stack)

    @cached_property
    def warehouse_state(self) -> WarehouseState:
        """What the last run saw, or only the declarations if the store can't be read."""
        try:
            return self.project_context.warehouse_state
        except OdsError:
            return WarehouseState(
                self.project, {}, checked=False, declared=declarations(self.settings)
            )

    @cached_property
    def project_context(self) -> ProjectContext:
        """The project with its state. A store of another schema version is left unread."""
        # Not `open_existing`, which would migrate an older store.
        store = self.stack.enter_context(closing(Database(self.settings.store, read_only=True)))
        database = store if store.schema_version() == SCHEMA_VERSION else None
        return ProjectContext(self.settings, self.project, database, parse_vars(self.vars), None)


@dataclass(frozen=True)
class DoctorCheck:
    """One check. It runs only if the checks that it `needs` have not failed."""

    id: str
    run: Callable[[DoctorContext], DoctorResult]
    needs: tuple[str, ...] = ()
    provider: str | None = "dbt"
    required: bool = False
    #: Replaces the code of an error that the check runs into.
    code: str | None = None

    @property
    def category(self) -> str:
        """The part of its id before the dot."""
        return self.id.partition(".")[0]


_LOAD, _SETTINGS, _PROJECT = "config.load", "config.resolution", "project.dbt_project"
_MANIFEST, _DBT, _TARGET = "project.manifest", "tools.dbt", "target.identity"
_STORE, _RELATIONS = "state_store.database", "connectivity.relations"
_VERSIONS = ("capabilities.relation_versions", "connectivity.table_versions")
CHECKS = [
    DoctorCheck(_LOAD, lambda c: configuration.load(c.config), provider=None, required=True),
    DoctorCheck("config.values", lambda c: configuration.values(c.settings), (_LOAD,), None),
    DoctorCheck(
        _SETTINGS, lambda c: configuration.resolution(c.settings), (_LOAD,), None, required=True
    ),
    DoctorCheck(_PROJECT, lambda c: artifacts.dbt_project(c.settings), (_SETTINGS,), required=True),
    DoctorCheck(
        _MANIFEST, lambda c: artifacts.manifest(c.settings, c.project), (_SETTINGS,), required=True
    ),
    DoctorCheck("project.name", lambda c: artifacts.name(c.settings, c.project), (_MANIFEST,)),
    DoctorCheck(
        "project.freshness", lambda c: artifacts.freshness(c.settings), (_PROJECT, _MANIFEST)
    ),
    DoctorCheck(
        _DBT,
        lambda c: installed_dbt.dbt(c.settings, c.dbt),
        (_SETTINGS,),
        required=True,
        code="ODS-E0502",
    ),
    DoctorCheck(
        "tools.adapter", lambda c: installed_dbt.adapter(c.project, c.dbt), (_DBT, _MANIFEST)
    ),
    DoctorCheck("tools.gate", lambda c: target.gate(c.settings, c.connection), (_TARGET,)),
    DoctorCheck(
        _TARGET,
        lambda c: target.identity(c.settings, c.connection),
        (_DBT, _PROJECT),
        required=True,
        code="ODS-E0509",
    ),
    DoctorCheck(
        _STORE, lambda c: services.database(c.settings), (_SETTINGS,), "sqlite", required=True
    ),
    DoctorCheck(
        "capabilities.relation_existence",
        lambda c: capabilities.relation_existence(c.warehouse_state),
        (_MANIFEST,),
    ),
    DoctorCheck(
        _VERSIONS[0], lambda c: capabilities.relation_versions(c.warehouse_state), (_MANIFEST,)
    ),
    DoctorCheck(
        "capabilities.reuse", lambda c: capabilities.reuse(c.project_context), (_MANIFEST, _STORE)
    ),
    DoctorCheck(
        "openlineage.setup", lambda c: services.openlineage(c.settings), (_SETTINGS,), "openlineage"
    ),
    DoctorCheck(
        _RELATIONS,
        lambda c: target.relations(c.project, c.connection),
        (_MANIFEST, _TARGET, _STORE),
    ),
    DoctorCheck(
        _VERSIONS[1],
        lambda c: target.table_versions(c.settings, c.project, c.connection),
        (_RELATIONS,),
    ),
    DoctorCheck(
        "connectivity.openlineage",
        lambda c: services.openlineage_backend(c.settings),
        (_SETTINGS,),
        "openlineage",
    ),
]
_BY_ID = {check.id: check for check in CHECKS}


def checkup(
    *,
    connect: bool = False,
    strict: bool = False,
    project_only: bool = False,
    provider: str | None = None,
    vars: str | Mapping[str, Any] | None = None,
    profile: str | None = None,
    working_dir: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    **places: str | Path | None,
) -> CheckupReport:
    """Checks that ODS can work here. `places` are those of `Engine`, such as `project_dir`.

    It is no method of `Engine`, since it reports a configuration that an engine would refuse.
    """
    if provider not in (None, *PROVIDERS):
        raise usage_error(f"`{provider}` is not a known provider", f"use {', '.join(PROVIDERS)}")
    parse_vars(vars)
    if working_dir is None and (project_dir := places.get("project_dir")):
        working_dir = places["project_dir"] = typed_path(Path(), project_dir).absolute()
    scope = CheckupScope(project_only=project_only, provider=provider, connect=connect)
    with ExitStack() as stack:
        context = DoctorContext(
            {_SETTING_NAMES.get(name, name): value for name, value in places.items()},
            Path(working_dir or ".").absolute(),
            dict(os.environ if env is None else env),
            profile,
            vars,
            stack,
        )
        checks = _CheckRunner(context, scope).results()
    troubled = [each for each in checks if each.status not in ("ok", "skipped")]
    failing = [
        each.id
        for each in troubled
        if strict or each.status == "error" or (each.required and each.status == "unknown")
    ]
    counts = Counter(each.status for each in checks)
    return CheckupReport(
        scope=scope,
        verdict="failed" if failing else "warnings" if troubled else "healthy",
        strict=strict,
        summary={status: counts[status] for status in get_args(CheckupStatus)},
        checks=checks,
        failing=failing,
    )


class _CheckRunner:
    def __init__(self, context: DoctorContext, scope: CheckupScope) -> None:
        self._context = context
        self._scope = scope
        self._outcomes: dict[str, DoctorResult] = {}
        #: For a check that failed or couldn't run, the check to fix first.
        self._culprits: dict[str, str] = {}

    def results(self) -> list[Checkup]:
        wanted = [check for check in CHECKS if self._is_wanted(check)]
        for check in wanted:
            self._outcome(check)
        # A check that was left out is shown if it is why another couldn't run.
        shown = {check.id for check in wanted}
        shown |= {self._culprits[each] for each in shown & self._culprits.keys()}
        return [
            Checkup(
                id=check.id,
                category=check.category,
                provider=self._provider(check),
                required=check.required,
                **vars(self._outcome(check)),
            )
            for check in CHECKS
            if check.id in shown
        ]

    def _is_wanted(self, check: DoctorCheck) -> bool:
        if self._scope.project_only and check.category != "project":
            return False
        return self._scope.provider is None or self._scope.provider == self._provider(check)

    def _provider(self, check: DoctorCheck) -> str | None:
        if check.id in _VERSIONS and self._is_sound(_MANIFEST):
            return warehouse_for(self._context.project.adapter).doctor_provider
        if check.id == _STORE and self._is_sound(_SETTINGS):
            return "postgres" if self._context.settings.store.url else "sqlite"
        return check.provider

    def _is_sound(self, check_id: str) -> bool:
        self._outcome(_BY_ID[check_id])
        return check_id not in self._culprits

    def _outcome(self, check: DoctorCheck) -> DoctorResult:
        if check.id not in self._outcomes:
            self._outcomes[check.id] = outcome = self._run(check)
            if outcome.status == "error" or outcome.code in ("ODS-U0505", "ODS-U0613"):
                self._culprits[check.id] = check.id
        return self._outcomes[check.id]

    def _run(self, check: DoctorCheck) -> DoctorResult:
        if check.category == "connectivity" and not self._scope.connect:
            return DoctorResult("skipped", "a live check; add --connect")
        for needed in check.needs:
            if not self._is_sound(needed):
                culprit = self._culprits[check.id] = self._culprits[needed]
                message, hint = f"not checked: `{culprit}` failed", f"fix `{culprit}` first"
                return finding("ODS-U0001", message, hint, fact("depends_on", culprit))
        try:
            return check.run(self._context)
        except OdsError as error:
            is_busy = error.code is ErrorCode.STATE_CONFLICT
            return from_error(error, code="ODS-U0613" if is_busy else check.code)
