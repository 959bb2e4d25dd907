"""The column graph of a whole project, and the impact of a change on it."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "Lineage":
        raise AttributeError(name)
    from ods_engine.features.lineage.service import Lineage

    return Lineage
