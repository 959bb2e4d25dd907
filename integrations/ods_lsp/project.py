"""The one dbt project of a server: its open files, its parses and its diagnostics."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from ods_engine import OdsError
from ods_engine.features.language import Answers, LanguageService, Place
from ods_lsp.positions import Positions

log = logging.getLogger(__name__)

#: Opens the project in a folder, or the one that the command line names.
Opener = Callable[[Path], AbstractContextManager[LanguageService]]
#: How often it looks for changes that the editor didn't make, as by git or a build.
_POLL_SECS = 2.0
#: Diagnostics wait this long for another keystroke.
_PAUSE_SECS = 0.05
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class OpenProject:
    """Runs on the server's event loop. Only dbt's parses run on another thread."""

    def __init__(self, server: LanguageServer, opener: Opener, closing: ExitStack) -> None:
        self._server, self._opener, self._closing = server, opener, closing
        # It is left after the project, whose closing stops a parse. The loop's own would wait.
        self._parsing = closing.enter_context(ThreadPoolExecutor(1))
        #: By URI, the latest edited last.
        self.texts: dict[str, str] = {}
        self._service: LanguageService | None = None
        self._answers: Answers | None = None
        self._watching: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        self._is_ready, self._has_news = asyncio.Event(), asyncio.Event()
        self._flagged: set[str] = set()
        self._said: str | None = None

    def find(self, path: Path) -> None:
        """Starts on the project that holds a path, unless it has one."""
        names = ("dbt_project.yml", "ods.toml")
        folders = (f for f in (path, *path.parents) if any((f / name).is_file() for name in names))
        if folder := next(folders, None):
            self.start(folder)

    def start(self, folder: Path) -> None:
        """Starts on a project, unless it has one."""
        self._watching = self._watching or asyncio.create_task(self._watch(folder))

    def edit(self, uri: str, text: str | None) -> None:
        """Takes a file's new text, or None once it is closed."""
        self.texts.pop(uri, None)
        self.texts |= {} if text is None or not uri.startswith("file:") else {uri: text}
        self._check_soon()

    def saved(self) -> None:
        """Has dbt look at the files now."""
        self._has_news.set()

    async def answers(self, *, afresh: bool = False) -> Answers | None:
        """Waits for the first parse, or with `afresh`, for one of the files as they are now."""
        if self._watching:
            await self._is_ready.wait()
        if afresh:
            await self._refresh()
        if self._answers is None and self._service:
            self._answers = self._service.answers({path_of(u): t for u, t in self.texts.items()})
        return self._answers

    def positions(self, text: str) -> Positions:
        """The positions of a text."""
        encoding = types.PositionEncodingKind(self._server.workspace.position_encoding)
        return Positions(text, encoding.value)

    def uri(self, path: Path) -> str:
        """The URI by which the editor knows a file, which may go through a link."""
        real = path.resolve()
        return next((uri for uri in self.texts if path_of(uri).resolve() == real), path.as_uri())

    def location(self, answers: Answers, place: Place) -> types.Location:
        """Converts a place."""
        return types.Location(
            self.uri(place.path), self.positions(answers.text(place.path)).range(place.span)
        )

    def say(self, message: str, kind: types.MessageType = types.MessageType.Warning) -> None:
        """Shows the user a message."""
        self._server.window_show_message(types.ShowMessageParams(kind, f"ODS: {message}"))

    async def _watch(self, folder: Path) -> None:
        while True:
            self._has_news.clear()
            await self._refresh(folder)
            self._is_ready.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), _POLL_SECS)

    async def _refresh(self, folder: Path | None = None) -> None:
        try:
            if self._service is None and folder:
                self._service = self._closing.enter_context(self._opener(folder))
            run = asyncio.get_running_loop().run_in_executor
            if not self._service or not await run(self._parsing, self._service.refresh):
                return
            self._check_soon()
            answers = self._service.answers({})
            problem = str(answers.problem) if answers and answers.problem else None
            workspace = self._server.client_capabilities.workspace
            if workspace and workspace.code_lens and workspace.code_lens.refresh_support:
                self._server.workspace_code_lens_refresh(None)
        except Exception as error:
            log.debug("the project couldn't be read", exc_info=error)
            is_coded = isinstance(error, OdsError)
            problem = str(error) if is_coded else f"internal error: {type(error).__name__}"
        if problem and problem != self._said:
            self.say(problem)
        self._said = problem

    def _check_soon(self) -> None:
        self._answers = None
        if self._checking:
            self._checking.cancel()
        self._checking = asyncio.create_task(self._check())

    async def _check(self) -> None:
        await asyncio.sleep(_PAUSE_SECS)
        if (answers := await self.answers()) is None:
            return
        uris = [*reversed(self.texts), *map(self.uri, answers.troubled_files()), *self._flagged]
        for uri in dict.fromkeys(uris):
            self._publish(answers, uri)
            # A request, or another keystroke, goes first.
            await asyncio.sleep(0.001)

    def _publish(self, answers: Answers, uri: str) -> None:
        positions, found = self.positions(answers.text(path_of(uri))), []
        try:
            found = [
                types.Diagnostic(
                    positions.range(span), message, _SEVERITIES[severity], code, source="ods"
                )
                for span, code, message, severity in answers.diagnostics(path_of(uri))
            ]
        except Exception:
            log.exception("a file couldn't be checked")
        if found or uri in self.texts or uri in self._flagged:
            version = self._server.workspace.get_text_document(uri).version
            params = types.PublishDiagnosticsParams(uri=uri, diagnostics=found, version=version)
            self._server.text_document_publish_diagnostics(params)
        self._flagged = self._flagged | {uri} if found else self._flagged - {uri}


def path_of(uri: str) -> Path:
    """The path of a `file:` URI. Any other gives one that doesn't exist."""
    return Path(to_fs_path(uri) or "/untitled")
