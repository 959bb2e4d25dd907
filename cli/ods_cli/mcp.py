"""`ods mcp`: starts the server of read-only tools for AI agents."""

import logging
import signal
from typing import Any

import click

from ods_cli.frame import current_session, open_engine, options
from ods_cli.frame.commands import StdioCommand
from ods_cli.frame.extras import require_extra
from ods_cli.frame.logs import LEVELS
from ods_cli.lineage.commands import lineage_options

DEFAULT_PAGE_BYTES = 40_000


@click.command(cls=StdioCommand)
@click.option(
    "--page-bytes",
    type=click.IntRange(4000, 100_000_000),
    default=DEFAULT_PAGE_BYTES,
    metavar="N",
    help=f"A larger result comes in pages. Default: {DEFAULT_PAGE_BYTES}.",
)
@options.sources
@lineage_options
def mcp(page_bytes: int, **given: Any) -> None:
    """Serve read-only tools to AI agents, over the Model Context Protocol on stdio.

    An MCP client starts it. For Claude Code: claude mcp add ods -- ods mcp
    """
    require_extra("mcp", "`ods mcp` needs the MCP SDK", "mcp")
    engine = open_engine()
    with engine.session() as session:
        guide = engine.guide(**given, session=session)
        from ods_mcp.server import serve

        def stop(number: int, frame: object) -> None:
            """The thread that waits on stdin can't be interrupted, so this ends the process."""
            signal.signal(number, signal.SIG_DFL)
            session.close()
            signal.raise_signal(number)

        logging.getLogger("ods_mcp").setLevel(LEVELS[current_session().log_level])
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        serve(guide, page_bytes)
