"""`ods lineage view`: writes the lineage explorer as files that need no server."""

from typing import TYPE_CHECKING, Any

import click

from ods_cli.frame import Command, Fields, Output, View, open_engine, options
from ods_cli.lineage import views
from ods_cli.lineage.commands import focus_limits, lineage_options, split_lineage_options

if TYPE_CHECKING:
    from ods_engine.results.dashboard.explorer import ExplorerReport


@click.command(cls=Command)
@options.path("--output-file", "PATH", "The page. Default: lineage.html.")
@options.path("--site", "DIR", "Write index.html and graph.json, for a web server.")
@click.option("--open", "opens", is_flag=True, help="Open the page in the default browser.")
@click.option(
    "--focus", multiple=True, metavar="MODEL[.COLUMN]", help="Keep only its lineage. Repeatable."
)
@focus_limits
@lineage_options
def view(output_file: str | None, site: str | None, opens: bool, **given: Any) -> Output:
    """Write an explorer for the browser, as one file that works offline."""
    import webbrowser

    from ods_engine.features.dashboard import write_explorer
    from ods_web.offline import offline_page

    if site is not None and output_file is not None:
        raise click.UsageError("Use --site or --output-file, not both.")
    if site is not None and opens:
        raise click.UsageError("A site needs a web server, so --open can't show it.")
    if "" in (site, output_file):
        raise click.UsageError("The path to write to is empty.")
    lineage, focus = split_lineage_options(given)
    report, page = write_explorer(
        open_engine().dashboard(**lineage).new_lineage(),
        offline_page,
        site or output_file or "lineage.html",
        as_site=site is not None,
        **focus,
    )
    if opens and webbrowser.open(page.resolve().as_uri()):
        report = report.model_copy(update={"opened": True})
    elif opens:
        warning = f"no browser could be started; open `{report.output_file}` in one"
        report = report.model_copy(update={"warnings": [*report.warnings, warning]})
    return Output(report, _view(report), report.warnings)


def _view(report: "ExplorerReport") -> View:
    yield from views.heading("Lineage explorer", report)
    yield Fields(
        {
            "wrote": report.output_file + (" and graph.json" if report.format == "site" else ""),
            "nodes": report.nodes,
            "column edges": report.column_edges,
        }
    )
