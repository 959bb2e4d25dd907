"""Test results as OpenLineage assertions. No argument of a test is in them, nor dbt's id for it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from openlineage.client.generated.data_quality_assertions_dataset import (
    Assertion,
    DataQualityAssertionsDatasetFacet,
)
from openlineage.client.generated.test_run import TestExecution, TestRunFacet
from openlineage.client.serde import Serde

from ods_engine.features.openlineage.facets import PRODUCER
from ods_engine.features.openlineage.size_limit import Json
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.run import CheckRun


class TestAssertion(NamedTuple):
    """A test with its result."""

    test: Node
    result: CheckRun


def tested_nodes(project: Project, test: Node) -> list[Node]:
    """Returns the datasets that a test is about. A unit test has none, and ephemerals are none."""
    if test.kind == "unit_test":
        return []
    parents = (project.nodes.get(parent) for parent in test.parents)
    return [node for node in parents if node and (node.relation or node.kind == "source")]


def assertions_facet(node: Node, checks: Sequence[TestAssertion], columns: Collection[str]) -> Json:
    """Makes the `dataQualityAssertions` facet of one dataset's tests."""
    assertions = [
        Assertion(
            assertion=_kind(test),
            success=result.status == "pass",
            column=_column(test, node, columns),
            severity=_severity(test, result),
            name=result.name,
            actual=None if result.failures is None else str(result.failures),
            params=_params(result),
        )
        for test, result in checks
    ]
    return Serde.to_dict(DataQualityAssertionsDatasetFacet(assertions, producer=PRODUCER))


def tests_facet(checks: Sequence[TestAssertion]) -> Json:
    """Makes the `test` run facet, for tests that belong to no dataset."""
    tests = [
        TestExecution(
            name=result.name,
            status={"pass": "pass", "skipped": "skip"}.get(result.status, "fail"),
            severity=_severity(test, result),
            type=_kind(test),
            actual=None if result.failures is None else str(result.failures),
            params=_params(result),
        )
        for test, result in checks
    ]
    return Serde.to_dict(TestRunFacet(tests, producer=PRODUCER))


def _params(result: CheckRun) -> Json:
    return {"check": result.check, "status": result.status, "reused": result.reused}


def _kind(test: Node) -> str:
    default = "unit_test" if test.kind == "unit_test" else "custom_sql"
    return str(test.test_metadata.get("name") or default)


def _severity(test: Node, result: CheckRun) -> str:
    """`warn_if` and `--warn-error` can overrule what is configured."""
    configured = str(test.config.get("severity") or "error").lower()
    return {"warn": "warn", "fail": "error", "error": "error"}.get(result.status, configured)


def _column(test: Node, node: Node, columns: Collection[str]) -> str | None:
    """Only on the dataset that has the column, and never an expression, which can hold values."""
    sources = [parent for parent in test.parents if parent.startswith("source.")]
    owners = [test.attached_node] if test.attached_node else sources
    written = test.column_name
    if not isinstance(written, str) or list(owners or test.parents) != [node.id]:
        return None
    name = written.strip('"`')
    if not columns:
        return name if name.isidentifier() else None
    alike = (column for column in columns if column.lower() == name.lower())
    return name if name in columns else next(alike, None)
