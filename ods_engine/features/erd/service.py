"""The questions about keys and relationships that a surface can ask."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from ods_engine.config.settings import Settings
from ods_engine.features.erd.entity_graph import EntityGraph
from ods_engine.features.erd.formats import render
from ods_engine.lineage.graph import LineageGraph
from ods_engine.lineage.loader import LineageLoader
from ods_engine.results.erd import DiagramReport, EntityReport, ErdFormat, ValidationReport
from ods_engine.utils.errors import ErrorCode, ExitStatus, OdsError


class Erd:
    """Keys and relationships from dbt's artifacts. It runs no dbt and reaches no warehouse.

    It keeps what it has read. Make a new one to see a later build.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        dialect: str | None = None,
        infer: bool = False,
        vars: Mapping[str, Any] | None = None,
    ) -> None:
        self._lineage = LineageLoader(settings, dialect=dialect, vars=vars)
        self._target_dir = settings.show(settings.target_dir)
        self._infer = infer

    def generate(
        self,
        format: ErdFormat = "mermaid",
        *,
        select: Sequence[str] = (),
        depth: int = 1,
        all: bool = False,
        output_file: str | Path | None = None,
    ) -> DiagramReport:
        """Draws what is within `depth` relationships of `select`.

        `all` keeps unrelated entities.
        """
        if format not in get_args(ErdFormat):
            hint = f"use one of {', '.join(get_args(ErdFormat))}"
            message = f"`{format}` is not a diagram format"
            raise OdsError(ErrorCode.UNKNOWN_NAME, message, hint, ExitStatus.USAGE)
        diagram = self._entity_graph.scoped(select, depth, all)
        text = render(diagram, format)
        if output_file is not None:
            self._lineage.write(output_file, [text.removesuffix("\n")])
        bases = Counter(relationship.basis for relationship in diagram.relationships)
        return DiagramReport(
            target_dir=self._target_dir,
            warnings=list(self._graph.warnings),
            format=format,
            entities=len(diagram.entities),
            relationships=len(diagram.relationships),
            declared=bases["declared"],
            tested=bases["tested"],
            joined=bases["joined"],
            inferred=bases["inferred"],
            output_file=None if output_file is None else str(output_file),
            rendered=text,
            erd=diagram,
        )

    def inspect(self, model: str) -> EntityReport:
        """Describes one model, seed, snapshot or source, with all that is known or missing."""
        erd = self._entity_graph
        entity = erd.find(model)
        references = [r for r in erd.diagram.relationships if r.source == entity.id]
        referenced_by = [r for r in erd.diagram.relationships if r.to == entity.id]
        others = [*(r.to for r in references), *(r.source for r in referenced_by)]
        return EntityReport(
            target_dir=self._target_dir,
            warnings=list(self._graph.warnings),
            entity=entity,
            references=references,
            referenced_by=referenced_by,
            contradictions=[each for each in erd.contradictions if each.entity == entity.id],
            gaps=[gap for gap in erd.gaps if gap.entity == entity.id],
            names=self._names([entity.id, *others]),
        )

    def validate(self) -> ValidationReport:
        """Lists the contradictions and the missing tests.

        A contradiction raises nothing; it sets the report's `error`.
        """
        erd = self._entity_graph
        found = [each.entity for each in erd.contradictions] + [gap.entity for gap in erd.gaps]
        found += (gap.relationship.to for gap in erd.gaps if gap.relationship)
        return ValidationReport(
            target_dir=self._target_dir,
            warnings=list(self._graph.warnings),
            entities=len(erd.diagram.entities),
            relationships=len(erd.diagram.relationships),
            contradictions=erd.contradictions,
            gaps=erd.gaps,
            diagnostics=erd.diagram.diagnostics,
            names=self._names(found),
        )

    @cached_property
    def _graph(self) -> LineageGraph:
        return self._lineage.graph

    @cached_property
    def _entity_graph(self) -> EntityGraph:
        return EntityGraph(self._graph, self._infer)

    def _names(self, ids: Iterable[str]) -> dict[str, str]:
        wanted = set(ids)
        return {
            each.id: each.name for each in self._entity_graph.diagram.entities if each.id in wanted
        }
