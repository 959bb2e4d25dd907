"""The names of datasets in OpenLineage. They stitch only when they match exactly."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ods_engine.lineage.graph import Dataset

NameCase = Literal["keep", "lower", "upper"]


class DatasetName(NamedTuple):
    """The identity of a dataset in OpenLineage."""

    namespace: str
    name: str


@dataclass(frozen=True)
class Naming:
    """Names the datasets of one warehouse."""

    namespace: str
    #: Airflow upper-cases Snowflake's names, and openlineage-dbt keeps the manifest's case.
    case: NameCase = "keep"

    def of(self, dataset: Dataset) -> DatasetName:
        """The physical name, which inputs, outputs and column lineage must all use.

        That is a model's alias and a source's identifier, and never a name that only dbt knows.
        """
        parts = dataset.address
        if dataset.node is not None:
            raw = dataset.node.manifest_entry
            table = raw.get("identifier" if dataset.kind == "source" else "alias") or raw["name"]
            parts = [part for part in (raw.get("database"), raw.get("schema"), table) if part]
        name = ".".join(part.strip('"`') for part in parts)
        cased = {"keep": name, "lower": name.lower(), "upper": name.upper()}[self.case]
        return DatasetName(self.namespace, cased)


def namespace_warnings(namespace: str) -> list[str]:
    """Warns if Marquez would refuse a namespace."""
    if re.fullmatch(r"[A-Za-z0-9_.:/@+;=-]{1,1024}", namespace):
        return []
    return ["Marquez refuses a namespace with anything but letters, digits and _-.:/@+;="]


def acceptable(namespace: str) -> str:
    """Replaces the characters that Marquez refuses in a namespace, and cuts it to fit."""
    return re.sub(r"[^A-Za-z0-9_\-.:/@+;=]", "_", namespace)[:1024]
