"""The lineage questions that a surface can ask.

Each method imports what it needs, since a saved answer takes less time than sqlglot's import.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from ods_engine.config.settings import Settings
from ods_engine.lineage.cache_folder import CacheFolder
from ods_engine.lineage.cache_inputs import CacheInputs
from ods_engine.lineage.columns_cache import CachedAnswer, SavedColumns
from ods_engine.lineage.links import Link, databricks_host, link
from ods_engine.project.project_files import code_folders, newer_file_in
from ods_engine.results.text import json_text
from ods_engine.utils.errors import ErrorCode, ExitStatus, OdsError
from ods_engine.utils.paths import typed_path

if TYPE_CHECKING:
    from ods_engine.lineage.graph import Dataset, LineageGraph
    from ods_engine.lineage.observed_file import Observed
    from ods_engine.results.lineage import (
        ColumnsReport,
        CompareReport,
        ImpactReport,
        LineageDocument,
        LineageExportReport,
        LineageFormat,
        LineageGraphReport,
        LineageSummary,
    )

DIALECTS = "bigquery databricks duckdb postgres redshift snowflake spark trino generic"


class Lineage:
    """Column lineage from dbt's artifacts. It runs no dbt and reaches no warehouse.

    It keeps the graph that it has read. Make a new one to see a later build.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        dialect: str | None = None,
        observed: str | Path | None = None,
        trust_observed: bool = False,
        vars: Mapping[str, Any] | None = None,
    ) -> None:
        self._dialect = None if dialect is None else dialect.lower()
        if self._dialect is not None and self._dialect not in DIALECTS.split():
            hint = f"use one of {', '.join(DIALECTS.split())}"
            raise OdsError(ErrorCode.UNKNOWN_NAME, f"`{dialect}` is not a dialect", hint)
        if trust_observed and observed is None:
            raise _usage("there is no observed lineage to trust", "pass --observed FILE too")
        self._settings = settings
        self._observed_path = None if observed is None else self._path(observed)
        self._trust_observed = trust_observed
        self._vars = vars or {}
        self._host = databricks_host(settings)
        self._seconds = 0.0
        self._edit_warnings: list[str] = []

    def columns(self, model: str | None = None) -> ColumnsReport:
        """Of every dataset, or of one. For one seed or source, also all that is downstream."""
        from ods_engine.lineage import listing
        from ods_engine.results.lineage import ColumnsReport

        graph = self._graph
        chosen = [graph.find(model)] if model is not None else graph.datasets.values()
        datasets = sorted(chosen, key=lambda dataset: dataset.id)
        upstreams = [dataset for dataset in datasets if not dataset.is_query]
        followed = upstreams if model is not None else []
        trail = [edge for dataset in followed for edge in listing.trail(graph, dataset)]
        named = {dataset.id for dataset in datasets} | {edge.target for edge in trail}
        if model is not None and not upstreams:
            named |= {edge.source for edge in graph.edges_into(datasets[0])}
        return ColumnsReport(
            summary=self._summary(graph),
            warnings=list(graph.warnings),
            models=[listing.model_lineage(graph, d, self._link) for d in datasets if d.is_query],
            upstreams=[listing.upstream(graph, d, self._link, bool(followed)) for d in upstreams],
            names={key: dataset.name for key, dataset in graph.datasets.items() if key in named},
            trail=list(map(listing.column_edge, trail)),
        )

    def columns_json(self, model: str | None = None) -> str:
        """`columns` as JSON text. It is much faster while nothing has changed since it last ran."""
        started = time.monotonic()
        settings = self._settings
        options = (
            (settings.working_dir, settings.project_dir, settings.target_dir),
            (self._dialect, self._host, self._observed_path, self._trust_observed),
        )
        saved = SavedColumns(self._cache_folder, self._inputs, options)
        answer = saved.load()
        if answer is not None:
            edit_warnings = self._find_edit(answer.folders)
        elif model is None or self._graph.find(model).is_query:
            saved.save(answer := self._whole_answer())
            edit_warnings = self._edit_warnings
        if answer is not None and model is not None:
            answer = answer.of_model(model)
        if answer is None:
            return json_text(self.columns(model))
        return answer.text(round((time.monotonic() - started) * 1000), edit_warnings)

    def impact(self, columns: Sequence[str] = (), base: str | Path | None = None) -> ImpactReport:
        """Each of `columns` is `MODEL.COLUMN[=KIND]`. `base` is another build's target folder."""
        from ods_engine.lineage.impact import impact_report

        specs = [columns] if isinstance(columns, str) else columns
        if base is None and not specs:
            hint = "pass --column MODEL.COLUMN or --base DIR"
            raise OdsError(ErrorCode.UNKNOWN_NAME, "there is no change to follow", hint)
        if base is None:
            return self._with_readers(
                impact_report(self._graph, specs, None, self._summary(self._graph)), self._graph
            )
        # The cache has no digests of expressions, and comparing builds needs them.
        before = self._load(replace(self._settings, target_dir=self._path(base)), None)
        now = self._load(self._settings, None)
        graph = self._with_observed(now)
        report = impact_report(graph, specs, (before, now), self._summary(graph))
        return self._with_readers(report, graph)

    def compare(self) -> CompareReport:
        """The analysis against the observed lineage."""
        from ods_engine.lineage.observed import compare_report

        if self._observed is None:
            raise _usage("there is no observed lineage to compare with", "pass --observed FILE")
        return compare_report(self._static, self._observed, self._summary(self._graph))

    def export(
        self,
        output_file: str | Path,
        *,
        namespace: str,
        job_namespace: str = "ods",
        event_time: datetime | None = None,
        run_events: bool = False,
        indirect_in_fields: bool = False,
    ) -> LineageExportReport:
        """Writes OpenLineage events, one on each line."""
        from ods_engine.features.openlineage.facets import DatasetFacets
        from ods_engine.features.openlineage.naming import Naming, namespace_warnings
        from ods_engine.lineage.export import events
        from ods_engine.results.lineage import LineageExportReport

        if not namespace.strip() or not job_namespace.strip():
            raise _usage("a namespace can't be empty", "use one such as postgres://host:5432")
        graph = self._graph
        moment = event_time or datetime.now(UTC)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        facets = DatasetFacets(graph, Naming(namespace), indirect_in_fields)
        traced: list[bool] = []

        def lines() -> Iterator[str]:
            for event in events(graph, facets, job_namespace, moment.isoformat(), run_events):
                traced.append(event.has_column_lineage)
                yield event.json

        self._write(output_file, lines())
        return LineageExportReport(
            summary=self._summary(graph),
            warnings=[*graph.warnings, *namespace_warnings(namespace)],
            output_file=str(output_file),
            events=len(traced),
            with_column_lineage=sum(traced),
            event_type="RunEvent" if run_events else "JobEvent",
        )

    def document(
        self, focus: Sequence[str] = (), upstream: int | None = None, downstream: int | None = None
    ) -> LineageDocument:
        """The graph, or what is within so many hops of each `MODEL[.COLUMN]` in `focus`."""
        from ods_engine.lineage.document import graph_document

        if not focus and (upstream is not None or downstream is not None):
            raise _usage("hops need somewhere to start from", "pass --focus MODEL[.COLUMN] too")
        starts = [focus] if isinstance(focus, str) else focus
        return graph_document(self._graph, self._link, starts, upstream, downstream)

    def graph(
        self,
        output_file: str | Path,
        format: LineageFormat = "json",
        *,
        focus: Sequence[str] = (),
        upstream: int | None = None,
        downstream: int | None = None,
    ) -> LineageGraphReport:
        """Writes `document` to a file."""
        from ods_engine.lineage import formats
        from ods_engine.results.lineage import LineageFormat, LineageGraphReport

        if format not in get_args(LineageFormat):
            hint = f"use one of {', '.join(get_args(LineageFormat))}"
            raise _usage(f"`{format}` is not a graph format", hint)
        document = self.document(focus, upstream, downstream)
        self._write(output_file, formats.render(document, format))
        return LineageGraphReport(
            summary=self._summary(self._graph),
            warnings=list(self._graph.warnings),
            format=format,
            output_file=str(output_file),
            nodes=len(document.nodes),
            node_edges=len(document.node_edges),
            column_edges=len(document.column_edges),
        )

    @cached_property
    def _cache_folder(self) -> CacheFolder:
        return CacheFolder(self._settings.target_dir)

    @cached_property
    def _inputs(self) -> CacheInputs:
        return CacheInputs(self._cache_folder.key, self._settings, self._vars)

    @cached_property
    def _observed(self) -> Observed | None:
        if self._observed_path is None:
            return None
        from ods_engine.lineage.observed_file import MAX_EXPORT_BYTES, read_observed

        self._inputs.note_file(self._observed_path, MAX_EXPORT_BYTES)
        return read_observed(self._observed_path)

    @cached_property
    def _static(self) -> LineageGraph:
        return self._load(self._settings, self._cache_folder)

    @cached_property
    def _graph(self) -> LineageGraph:
        return self._with_observed(self._static)

    def _with_observed(self, graph: LineageGraph) -> LineageGraph:
        if not self._observed:
            return graph
        from ods_engine.lineage.observed import stitched

        return stitched(graph, self._observed, self._trust_observed)

    def _with_readers(self, report: ImpactReport, graph: LineageGraph) -> ImpactReport:
        from ods_engine.features.usage.readers import DEFAULT_DAYS, recent_readers
        from ods_engine.lineage.impact import changed_parts

        wanted = changed_parts(report)
        usage = recent_readers(self._settings, DEFAULT_DAYS, wanted, project=graph.project.name)
        return report.model_copy(update={"usage": usage}) if usage.evidence.sources else report

    def _load(self, settings: Settings, cache_folder: CacheFolder | None) -> LineageGraph:
        from ods_engine.lineage.loading import load_graph

        started = time.monotonic()
        graph = load_graph(settings, self._dialect, self._vars, self._inputs, cache_folder)
        if settings is self._settings:
            self._edit_warnings = self._find_edit(code_folders(graph.project))
            graph = replace(graph, warnings=(*graph.warnings, *self._edit_warnings))
        self._seconds += time.monotonic() - started
        return graph

    def _find_edit(self, folders: Iterable[str]) -> list[str]:
        """A warning, if a file has been saved since the manifest."""
        settings = self._settings
        edited = newer_file_in(folders, settings.project_dir, settings.target_dir / "manifest.json")
        if edited is None:
            return []
        return [f"`{settings.show(edited)}` is newer than the manifest; run `dbt compile`"]

    def _whole_answer(self) -> CachedAnswer:
        report = self.columns()
        return CachedAnswer(
            summary=report.summary.model_dump(mode="json"),
            warnings=[each for each in report.warnings if each not in self._edit_warnings],
            folders=code_folders(self._graph.project),
            body=json_text(report, exclude={"summary", "warnings"}),
        )

    def _summary(self, graph: LineageGraph) -> LineageSummary:
        from ods_engine.lineage.cache import ANALYZER
        from ods_engine.results.lineage import LineageSummary, ObservedSummary

        filled = sorted(model.id for model in graph.queries if model.is_observed)
        opaque = sum(model.is_opaque or model.is_observed for model in graph.queries)
        dialect = graph.dialect or "generic"
        return LineageSummary(
            target_dir=self._settings.show(self._settings.target_dir),
            dialect=dialect,
            analyzer=ANALYZER.format(dialect=dialect),
            models_analyzed=len(graph.queries) - opaque,
            models_opaque=opaque,
            waves=max(graph.layers.values(), default=-1) + 1,
            elapsed_ms=round(self._seconds * 1000),
            observed=self._observed_path
            and ObservedSummary(
                file=self._settings.show(self._observed_path),
                stitched=filled,
                trusted=self._trust_observed,
            ),
        )

    def _link(self, dataset: Dataset) -> Link:
        return link(dataset, self._graph.project.adapter, self._host)

    def _path(self, path: str | Path) -> Path:
        return typed_path(self._settings.working_dir, path)

    def _write(self, output_file: str | Path, lines: Iterable[str]) -> None:
        path = self._path(output_file)
        artifacts = (self._settings.target_dir / name for name in ("manifest.json", "catalog.json"))
        inputs = [each.resolve() for each in (*artifacts, self._observed_path) if each]
        if path.resolve() in inputs:
            raise _usage(f"`{output_file}` is one of the inputs", "name another --output-file")
        try:
            with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
                file.writelines(line + "\n" for line in lines)
        except OSError as error:
            raise OdsError(
                ErrorCode.ARTIFACTS,
                f"can't write `{output_file}`: {error.strerror}",
                "name a file in a folder that exists and can be written",
            ) from error


def _usage(message: str, hint: str) -> OdsError:
    return OdsError(ErrorCode.UNKNOWN_NAME, message, hint, ExitStatus.USAGE)
