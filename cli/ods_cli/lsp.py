"""`ods lsp`: starts the language server."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ods_cli.frame import current_session, open_engine, options
from ods_cli.frame.commands import StdioCommand
from ods_cli.frame.extras import require_extra

if TYPE_CHECKING:
    from ods_engine.features.language import LanguageService


@click.command(cls=StdioCommand)
# Clients add this flag by themselves.
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)
@options.vars
@options.recorded_state
@options.dbt
def lsp(vars: str | None) -> None:
    """Serve an editor, over the Language Server Protocol on stdio.

    The editor starts it. It serves the dbt project that the editor has open, and never connects
    to the warehouse.
    """
    require_extra("lsp", "`ods lsp` needs pygls", "pygls")
    from ods_lsp.server import serve

    cli, start = current_session(), Path.cwd()

    @contextmanager
    def open_project(folder: Path) -> Iterator["LanguageService"]:
        os.chdir(folder)
        cli.start()
        engine = open_engine()
        with engine.session() as session:
            yield engine.language_service(session, vars=vars)

    # pygls logs each request that it answers with an error, and at -vv every file's text.
    logging.getLogger("pygls").setLevel(logging.ERROR if cli.is_verbose else logging.CRITICAL)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serve(open_project, start if "project_dir" in cli.engine_arguments else None)
