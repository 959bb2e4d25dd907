"""A warehouse's dataset namespace."""

from collections.abc import Mapping

from ods_engine.warehouses.registry import warehouse_for


def dataset_namespace(target: Mapping[str, str]) -> str:
    return warehouse_for(target.get("type", "")).dataset_namespace(target)
