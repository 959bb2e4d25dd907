"""`OdsResource`, which takes the place of dagster-dbt's `DbtCliResource`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtProject
from pydantic import Field

from dagster_ods.folders import target_folder
from dagster_ods.partitions import event_time
from dagster_ods.results import AssetEvent
from dagster_ods.step import run_step
from ods_engine import Engine, ErrorCode, OdsError, Run, RunOptions
from ods_engine.toolkit import Command, Settings, dbt_variable, load_config, resolve_settings


class OdsResource(dg.ConfigurableResource["OdsResource"]):
    """Builds the dbt assets that need it and reuses the rest.

    A setting left out comes from the `DbtProject`, then `DBT_*` variables, then ods.toml.
    """

    project_dir: str = Field(description="The dbt project's folder.")
    profiles_dir: str | None = Field(default=None, description="The folder of profiles.yml.")
    profile: str | None = Field(default=None, description="The profile in profiles.yml.")
    target: str | None = Field(default=None, description="The profile's target.")
    target_path: str | None = Field(
        default=None, description="The folder, from the project's, that holds each run's own."
    )
    state_db: str | None = Field(
        default=None, description="A SQLite file, from the project's folder, or a PostgreSQL URL."
    )
    dbt_executable: str | None = Field(default=None, description="The dbt to run.")
    dagster_url: str | None = Field(
        default=None, description="Dagster's web address, for links from ODS's history."
    )

    def __init__(self, project_dir: str | Path | DbtProject, **settings: Any) -> None:
        if unknown := sorted(settings.keys() - type(self).model_fields.keys()):
            raise OdsError(
                ErrorCode.STATE_INPUT,
                f"OdsResource has no setting `{unknown[0]}`",
                f"use {', '.join(type(self).model_fields)}; dbt's flags go in build(dbt_args=...)",
            )
        if isinstance(project_dir, DbtProject):
            for name in ("profiles_dir", "profile", "target", "target_path"):
                settings[name] = settings.get(name) or getattr(project_dir, name)
            project_dir = project_dir.project_dir
        settings["project_dir"] = project_dir
        super().__init__(
            **{
                name: os.fspath(value) if isinstance(value, Path) else value
                for name, value in settings.items()
            }
        )

    def build(
        self,
        context: dg.AssetExecutionContext,
        *,
        vars: Mapping[str, Any] | None = None,
        full_refresh: bool | None = None,
        exclude: Sequence[str] = (),
        event_time_start: datetime | str | None = None,
        event_time_end: datetime | str | None = None,
        dbt_args: Sequence[str] = (),
    ) -> Iterator[AssetEvent]:
        """`dbt build` of the selected assets and checks. Yields each result as its node ends.

        In a time-partitioned run, microbatch models get the partition's window unless you give one.
        """
        options = RunOptions(
            vars=vars,
            full_refresh=full_refresh,
            exclude=exclude,
            event_time_start=event_time(event_time_start),
            event_time_end=event_time(event_time_end),
            dbt_args=dbt_args,
        )
        return run_step(context, self._start, "build", options, self.dagster_url)

    def _project_path(self) -> Path:
        return Path(self.project_dir).expanduser().resolve()

    @contextmanager
    def _start(
        self, name: str, command: Command, options: RunOptions
    ) -> Iterator[tuple[Run, Path]]:
        """The run, and its target folder. For this package's steps and sensors."""
        project_dir = self._project_path()
        if not (project_dir / "dbt_project.yml").is_file():
            raise OdsError(
                ErrorCode.RUN_FAILED,
                f"there is no dbt_project.yml in `{project_dir}`",
                "set OdsResource's project_dir to your dbt project",
            )
        env = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", **os.environ}
        from_variable = dbt_variable(env, "DBT_TARGET_PATH")
        base = project_dir / (self.target_path or (from_variable[1] if from_variable else "target"))
        variant = (self.profile, self.target, self.dbt_executable, bool(options.vars))
        with target_folder(base, name, variant, keep=not options.dry_run) as folder:
            program = self.dbt_executable
            engine = Engine(
                project_dir,
                profiles_dir=self.profiles_dir and Path(self.profiles_dir).expanduser().absolute(),
                dbt_profile=self.profile,
                target=self.target,
                target_dir=folder,
                dbt=Path(program).absolute() if program and os.sep in program else program,
                state_db=self.state_db,
                env={"DBT_LOG_PATH": str(folder), **env},
            )
            if options.dry_run:
                # Versions are digests under the store's key, so without a store they never repeat.
                engine.ensure_store()
            with engine.run(command, options) as run:
                yield run, folder


def settings_of(project_dir: Path, state_db: str | None) -> Settings:
    """The engine's settings for a project, from its ods.toml and this process's environment."""
    env = dict(os.environ)
    given: dict[str, str | Path | None] = {"project_dir": project_dir, "state_db": state_db}
    return resolve_settings(given, project_dir, load_config(project_dir, env), env)


def resource_named(resources: object, key: str) -> OdsResource:
    """The resource with this key. Raises unless it is an `OdsResource`."""
    resource = getattr(resources, key)
    if not isinstance(resource, OdsResource):
        raise OdsError(
            ErrorCode.STATE_INPUT,
            f"the resource `{key}` is not an OdsResource",
            "name the one that is, with resource_key",
        )
    return resource
