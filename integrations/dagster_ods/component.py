"""dagster-dbt's project component, built by ODS."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import dagster as dg
from dagster_dbt import DbtCliResource, DbtProject, DbtProjectComponent
from dagster_dbt.components.dbt_component_utils import _set_resolution_context
from dagster_dbt.dbt_project_manager import RemoteGitDbtProjectManager

from dagster_ods.cli_args import CliArgs, parse_cli_args
from dagster_ods.code_versions import with_ods_code_versions
from dagster_ods.definition import DbtDefinition
from dagster_ods.resource import OdsResource, settings_of
from dagster_ods.results import AssetEvent
from dagster_ods.sensor import build_ods_sensor
from dagster_ods.step import builds_all, run_step
from ods_engine.toolkit import parse_vars, usage_error


@dataclass
class OdsProjectComponent(DbtProjectComponent):
    """Exposes a dbt project as assets that ODS builds only when they need it."""

    state_db: Annotated[
        str | None,
        dg.Resolver.default(
            description="A SQLite file, from the dbt project's folder, or a PostgreSQL URL."
        ),
    ] = None
    dagster_url: Annotated[
        str | None,
        dg.Resolver.default(description="Dagster's web address, for links from ODS's history."),
    ] = None
    sensor_interval_seconds: Annotated[
        int | None,
        dg.Resolver.default(
            description="Adds a running sensor that requests the stale assets this often."
        ),
    ] = None

    def build_defs_from_state(
        self, context: dg.ComponentLoadContext, state_path: Path | None
    ) -> dg.Definitions:
        """Defines the project's assets, and the sensor if one is asked for."""
        is_remote = isinstance(self.project, RemoteGitDbtProjectManager)
        self._home = context.project_root if is_remote else self.dbt_project.project_dir
        (dbt_assets,) = super().build_defs_from_state(context, state_path).assets or ()
        assert isinstance(dbt_assets, dg.AssetsDefinition)
        if not dbt_assets.keys:
            return dg.Definitions(assets=[dbt_assets])
        dbt_assets = with_ods_code_versions(dbt_assets)
        if self.sensor_interval_seconds is None:
            return dg.Definitions(assets=[dbt_assets])

        name = dbt_assets.op.name
        args = self._sensor_args(context)
        sensor = build_ods_sensor(
            dbt_assets,
            name=f"{name}_ods_sensor",
            resource_key=f"{name}_ods",
            minimum_interval_seconds=self.sensor_interval_seconds,
            default_status=dg.DefaultSensorStatus.RUNNING,
            vars=parse_vars(args.options.vars),
        )
        ods = self._resource(self._project_manager.get_project(state_path), args)
        # As an object, since Dagster's UI shows configuration and the store's URL can be secret.
        resource = dg.ResourceDefinition.hardcoded_resource(ods)
        return dg.Definitions([dbt_assets], sensors=[sensor], resources={f"{name}_ods": resource})

    def execute(
        self, context: dg.AssetExecutionContext, dbt: DbtCliResource
    ) -> Iterator[AssetEvent]:
        """Runs the component's dbt command through ODS."""
        args = parse_cli_args(self.get_cli_args(context))
        ods = self._resource(DbtDefinition(context.assets_def).dbt_project or dbt.project_dir, args)
        yield from run_step(context, ods._start, args.command, args.options, self.dagster_url)

    def _resource(self, project: DbtProject | str, args: CliArgs) -> OdsResource:
        return OdsResource(project, state_db=self._store(), **args.place)

    def _store(self) -> str:
        """Dagster runs a copy of the project and deletes it at each refresh, so not in there."""
        settings = settings_of(Path(self._home).absolute(), self.state_db)
        return str(
            settings.store.path or self.state_db or settings.reveal(settings.values.state.db)
        )

    def _sensor_args(self, context: dg.ComponentLoadContext) -> CliArgs:
        """As a run without a partition will get them."""
        with _set_resolution_context(context.resolution_context):
            args = parse_cli_args(self.get_cli_args(dg.build_asset_context()))
        if not builds_all(args.command, args.options):
            raise usage_error(
                "the sensor watches all that `dbt build` builds, but cli_args ask for less",
                "use `build`, and narrow it with the attributes `select` and `exclude`",
            )
        return args
