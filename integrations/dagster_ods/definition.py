"""What a `@dbt_assets` definition says about its dbt project."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import dagster as dg
from dagster_dbt import asset_utils
from dagster_dbt.utils import select_unique_ids

from ods_engine import ErrorCode, OdsError
from ods_engine.toolkit import Project, project_from_manifest

_ID = asset_utils.DAGSTER_DBT_UNIQUE_ID_METADATA_KEY


class DbtDefinition:
    """Reads a `@dbt_assets` definition: all of it, even when Dagster has cut it to a subset."""

    def __init__(self, assets: dg.AssetsDefinition) -> None:
        specs = list(assets.specs) if isinstance(assets, dg.AssetsDefinition) else []
        if not specs or not all(_ID in spec.metadata for spec in specs):
            raise OdsError(
                ErrorCode.STATE_INPUT,
                "these are not dbt assets, or their selection holds no model, seed or snapshot",
                "use a function that dagster-dbt's @dbt_assets decorates",
            )
        self.assets = assets
        self.manifest, self._translator, self.dbt_project = (
            asset_utils.get_manifest_and_translator_from_dbt_assets([assets])
        )
        #: Both by dbt's unique id.
        self.specs: dict[str, dg.AssetSpec] = {spec.metadata[_ID]: spec for spec in specs}
        self.checks: dict[str, dg.AssetCheckKey] = {
            spec.metadata[_ID]: spec.key
            for spec in assets.node_check_specs_by_output_name.values()
            if _ID in spec.metadata
        }

    @cached_property
    def project(self) -> Project:
        """The project in the definition's manifest."""
        return project_from_manifest(self.manifest)

    @cached_property
    def dbt_selection(self) -> set[str]:
        """What the decorator's `select`, `exclude` and `selector` take, tests included."""
        tags = self.assets.op.tags
        select = tags.get(asset_utils.DAGSTER_DBT_SELECT_METADATA_KEY, "fqn:*")
        exclude = tags.get(asset_utils.DAGSTER_DBT_EXCLUDE_METADATA_KEY, "")
        selector = tags.get(asset_utils.DAGSTER_DBT_SELECTOR_METADATA_KEY, "")
        if (select, exclude, selector) == ("fqn:*", "", ""):
            return set(self.project.nodes)
        return set(select_unique_ids(select, exclude, selector, self.dbt_project, self.manifest))

    @property
    def has_checks_enabled(self) -> bool:
        """Whether the translator makes asset checks of dbt's tests."""
        return self._translator.settings.enable_asset_checks

    def spec_of(self, node_id: str) -> dg.AssetSpec:
        """The asset spec of any node, even a source or a node of another definition."""
        return self.specs.get(node_id) or self._translator.get_asset_spec(
            self.manifest, node_id, self.dbt_project
        )


def definitions_of(
    assets: dg.AssetsDefinition | Sequence[dg.AssetsDefinition],
) -> list[DbtDefinition]:
    """Reads one definition or several. Refuses definitions of more than one dbt project."""
    given: Any = assets
    listed = given if isinstance(given, Sequence) and given else [given]
    definitions = [DbtDefinition(each) for each in listed]
    names = {each.manifest["metadata"].get("project_name") for each in definitions}
    if len(names) > 1:
        raise OdsError(
            ErrorCode.STATE_INPUT,
            f"these assets are of several dbt projects: {', '.join(sorted(names))}",
            "give one project's at a time, each with its own OdsResource",
        )
    return definitions


def node_id_of(spec: dg.AssetSpec) -> str:
    """dbt's id for the node behind an asset."""
    return str(spec.metadata[_ID])


def default_code_version(node: Mapping[str, Any]) -> str | None:
    """The code version that dagster-dbt gives a node."""
    return asset_utils.default_code_version_fn(node)
