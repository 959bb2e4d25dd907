"""The questions that an agent can ask."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ods_engine.config.settings import Settings
from ods_engine.features.agent import overview
from ods_engine.features.agent.join_catalog import JoinCatalog
from ods_engine.features.agent.join_paths import NoRouteError
from ods_engine.features.agent.project_cache import KeptLineage, ProjectCache
from ods_engine.features.ci.service import Review
from ods_engine.features.drift import source_history
from ods_engine.features.failures.past_runs import explain_failure
from ods_engine.features.health.service import check_health
from ods_engine.features.state import plans
from ods_engine.lineage import formats
from ods_engine.lineage.search import search
from ods_engine.results.erd import DiagramReport, ErdFormat
from ods_engine.results.failures import FailureReport
from ods_engine.results.guide import (
    FoundData,
    GapsReport,
    LineageAnswer,
    OpaqueReport,
    ProjectSummary,
    QueryPlan,
    SearchReport,
    TableDescription,
)
from ods_engine.results.health import HealthReport
from ods_engine.results.lineage import ColumnsReport, CompareReport, ImpactReport
from ods_engine.results.metadata import MetadataStatus
from ods_engine.results.plan import ExplainReport, PlanReport, PoliciesReport, Question
from ods_engine.results.review import ReviewReport
from ods_engine.utils.errors import ErrorCode, OdsError


class AgentAnswers:
    """Each answer is from the files as they are then. For one thread at a time.

    It changes no file, runs no dbt or git, and reaches only the state store.
    """

    def __init__(
        self, settings: Settings, sources: str | Path | None, lineage_options: Mapping[str, Any]
    ) -> None:
        self._settings = replace(settings, traceless=True)
        self._reader = ProjectCache(self._settings, sources, lineage_options)
        self._surveyed: KeptLineage | None = None
        #: Of that lineage, without guesses and with them.
        self._atlases: dict[bool, JoinCatalog] = {}

    def summary(self) -> ProjectSummary:
        lineage = self._reader.lineage()
        has_catalog = (self._settings.target_dir / "catalog.json").is_file()
        return overview.summarise(lineage.whole, lineage.summary, has_catalog)

    def search(self, query: str, limit: int) -> SearchReport:
        graph = self._reader.lineage().whole
        hits = search(graph, query, sys.maxsize)
        return SearchReport(
            query=query, hits=hits[:limit], total=len(hits), warnings=list(graph.warnings)
        )

    def node(self, name: str) -> ColumnsReport:
        return self._reader.lineage().columns(name)

    def lineage(
        self,
        focus: Sequence[str] = (),
        upstream: int | None = None,
        downstream: int | None = None,
        format: Literal["json", "mermaid"] = "json",
    ) -> LineageAnswer:
        lineage = self._reader.lineage()
        document = lineage.document(focus, upstream, downstream)
        lines = () if format == "json" else formats.render(document, format)
        return LineageAnswer(
            **dict(document),
            rendered="".join(f"{line}\n" for line in lines) or None,
            warnings=list(lineage.whole.warnings),
        )

    def impact(self, columns: Sequence[str], base: str | None) -> ImpactReport:
        reader = self._reader
        if base is not None:
            return reader.steadily(lambda: reader.new_lineage().impact(columns, base))
        if not columns:
            raise _incomplete("there is no change to follow", "give `columns` or `base_dir`")
        return reader.steadily(lambda: reader.lineage().impact(columns))

    def opaque(self) -> OpaqueReport:
        lineage = self._reader.lineage()
        return overview.list_opaque(lineage.static, lineage.whole)

    def compare(self, observed: str | None) -> CompareReport:
        reader = self._reader
        if observed is not None:
            return reader.steadily(lambda: reader.new_lineage(observed=observed).compare())
        if reader.options["observed"] is None:
            hint = "give `observed_file`, or start the server with --observed FILE"
            raise _incomplete("there is no observed lineage to compare with", hint)
        return reader.lineage().compare()

    def erd(
        self,
        select: Sequence[str] = (),
        depth: int = 1,
        infer: bool = False,
        everything: bool = False,
        format: ErdFormat = "mermaid",
    ) -> DiagramReport:
        return self._join_catalog(infer).generate(
            format, select=select, depth=depth, all=everything
        )

    def test_gaps(self, model: str | None, limit: int) -> GapsReport:
        return self._join_catalog(infer=True).test_gaps(model, limit)

    def find_data(self, query: str, limit: int) -> FoundData:
        return self._join_catalog(infer=False).find(query, limit)

    def describe_entity(self, name: str, infer: bool) -> TableDescription:
        return self._join_catalog(infer).describe(name)

    def plan_query(self, names: Sequence[str], columns: Sequence[str], infer: bool) -> QueryPlan:
        try:
            return self._join_catalog(infer=False).plan_query(names, columns, infer)
        except NoRouteError as error:
            guessed = self._join_catalog(infer=True).plan_query(names, columns, infer=True)
            if infer:
                return guessed
            hint = "their names suggest a way: pass `infer: true` to have that guess"
            raise OdsError(error.code, error.message, hint) from None

    def policies(self, model: str | None) -> PoliciesReport:
        target_dir = self._settings.show(self._settings.target_dir)
        return plans.policies(self._reader.project(), target_dir, [model] if model else [])

    def plan(self, select: Sequence[str]) -> PlanReport:
        return plans.plan(self._reader.forecast(), select)

    def explain(self, node: str, question: Question) -> ExplainReport:
        return plans.explain(self._reader.forecast(), node, question)

    def explain_failure(self, node: str, run_id: str | None) -> FailureReport:
        return self._reader.steadily(lambda: explain_failure(self._settings, node, run_id))

    def review(self, base: str) -> ReviewReport:
        review = Review(self._settings, vars=self._reader.options["vars"])
        return self._reader.steadily(lambda: review.against(base))

    def health(self, strict: bool) -> HealthReport:
        def check() -> HealthReport:
            return self._reader.at_desk(lambda d: check_health(d, strict=strict, record=False))

        return self._reader.for_a_while(f"health {strict}", check)

    def drift(self, connection: str | None) -> MetadataStatus:
        return self._reader.steadily(lambda: source_history.status(self._settings, connection))

    def _join_catalog(self, infer: bool) -> JoinCatalog:
        lineage = self._reader.lineage()
        if lineage is not self._surveyed:
            self._surveyed, self._atlases = lineage, {}
        if infer not in self._atlases:
            self._atlases[infer] = JoinCatalog(self._settings, lineage.static, infer)
        return self._atlases[infer]


def _incomplete(message: str, hint: str) -> OdsError:
    return OdsError(ErrorCode.STATE_INPUT, message, hint)
