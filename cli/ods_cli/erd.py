"""`ods erd`: draws and checks keys and relationships, from dbt's artifacts alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from ods_cli.frame import (
    Block,
    Fields,
    Group,
    Line,
    Output,
    Raw,
    Styled,
    Table,
    Title,
    open_engine,
    options,
)
from ods_engine.toolkit import listed

if TYPE_CHECKING:
    from ods_engine.results.erd import (
        Contradiction,
        DiagramReport,
        EntityReport,
        Gap,
        Key,
        Relationship,
        ValidationReport,
    )

_MOST_NOTES = 10

#: Those that reach the command's function are `Engine.erd`'s arguments.
_erd_options = options.combine(
    click.option("--infer", is_flag=True, help="Also guess keys and references from names."),
    click.option("--dialect", metavar="NAME", help="The SQL dialect. Default: the adapter's."),
    options.project,
    options.vars,
    options.scope,
)


@click.group(cls=Group)
def erd() -> None:
    """Draw and check keys and relationships."""


@erd.command()
@options.output_format("mermaid", "dot", "json")
@click.option(
    "--select", multiple=True, metavar="MODEL", help="Only this and what it relates to. Repeatable."
)
@click.option(
    "--depth",
    type=click.IntRange(min=0),
    default=1,
    metavar="N",
    help="With --select: at most N relationships away. Default: 1.",
)
@click.option("--all", is_flag=True, help="Keep entities that have no relationship.")
@options.path("--output-file", "PATH", "Write the diagram there, and print a summary.")
@_erd_options
def generate(infer: bool, dialect: str | None, vars: str | None, **given: Any) -> Output:
    """Draw the entity-relationship diagram."""
    report = open_engine().erd(infer=infer, dialect=dialect, vars=vars).generate(**given)
    warnings = [*report.warnings, *report.erd.diagnostics[:_MOST_NOTES]]
    if more := report.erd.diagnostics[_MOST_NOTES:]:
        warnings.append(f"{len(more)} more were left out; `ods erd validate` lists them")
    if not report.entities:
        warnings.append("no relationship was found; try --all or --infer")
    return Output(report, _diagram_view(report), warnings)


@erd.command()
@click.argument("model")
@_erd_options
def inspect(model: str, **given: Any) -> Output:
    """Show one model's keys, relationships and missing tests."""
    report = open_engine().erd(**given).inspect(model)
    return Output(report, _entity_view(report), report.warnings)


@erd.command()
@_erd_options
def validate(**given: Any) -> Output:
    """Report contradictions, and the tests that are missing."""
    report = open_engine().erd(**given).validate()
    return Output(report, _validation_view(report), report.warnings, report.error)


def _diagram_view(report: DiagramReport) -> Iterator[Block]:
    if report.output_file is None:
        yield Raw(report.rendered)
        return
    yield Title("Entity-relationship diagram")
    bases = ("declared", "tested", "joined", "inferred")
    counts = ", ".join(f"{getattr(report, basis)} {basis}" for basis in bases)
    yield Fields(
        {
            "artifacts": report.target_dir,
            "entities": report.entities,
            "relationships": f"{report.relationships} ({counts})",
            "file": report.output_file,
        }
    )


def _entity_view(report: EntityReport) -> Iterator[Block]:
    entity = report.entity
    yield Title(entity.name)
    yield Fields(
        {
            "kind": entity.kind,
            "relation": entity.relation,
            "primary key": _key(entity.primary_key) if entity.primary_key else "none known",
            "unique keys": "; ".join(map(_key, entity.unique_keys)) or None,
        }
    )
    rows = []
    for column in entity.columns:
        roles = {"PK": column.primary_key, "FK": column.foreign_key, "not null": column.not_null}
        rows.append([column.name, column.data_type, ", ".join(r for r in roles if roles[r])])
    yield Table(["column", "type", "role"], rows)
    yield _relationships("References", report.references, report.names)
    yield _relationships("Referenced by", report.referenced_by, report.names)
    yield from _findings(report.contradictions, report.gaps, report.names)


def _validation_view(report: ValidationReport) -> Iterator[Block]:
    yield Title("Keys and relationships")
    wrong = len(report.contradictions)
    yield Fields(
        {
            "artifacts": report.target_dir,
            "entities": report.entities,
            "relationships": report.relationships,
            "contradictions": Styled(str(wrong), "bad" if wrong else "good"),
            "gaps": len(report.gaps),
        }
    )
    yield from _findings(report.contradictions, report.gaps, report.names)
    if report.diagnostics:
        yield Title("Left out")
        yield from (Line(diagnostic) for diagnostic in report.diagnostics)


def _key(key: Key) -> str:
    return f"{', '.join(key.columns)} ({key.basis})"


def _relationships(title: str, links: Sequence[Relationship], names: Mapping[str, str]) -> Table:
    rows = [
        [
            f"{names[link.source]} ({', '.join(link.from_columns)})",
            f"{names[link.to]} ({', '.join(link.to_columns)})",
            link.cardinality.replace("_", " "),
            link.basis,
            listed(link.evidence, 2),
        ]
        for link in links
    ]
    return Table(["from", "to", "cardinality", "basis", "evidence"], rows, title)


def _findings(
    contradictions: Sequence[Contradiction], gaps: Sequence[Gap], names: Mapping[str, str]
) -> Iterator[Block]:
    if contradictions:
        yield Title("Contradictions")
    for each in contradictions:
        yield Line(Styled(each.message, "bad"))
        yield Line(f"  from: {listed(each.evidence, 3)}")
        yield Line(f"  fix: {each.fix}")
    for gap in gaps:
        if gap.yaml:
            yield Title(f"Missing test: {gap.message}")
            yield Line(Styled(f"# {gap.file}", "muted"))
            yield from (Line(line) for line in gap.yaml.splitlines())
    if others := [gap for gap in gaps if not gap.yaml]:
        yield Title("Gaps with no test to paste")
        yield from (Line(gap.message) for gap in others if gap.kind != "no_key")
        if keyless := [names[gap.entity] for gap in others if gap.kind == "no_key"]:
            yield Line(f"No key: {listed(keyless, 20)}")
