"""The protocol's handlers. Each passes a request to one method of `Answers`."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from ods_engine import OdsError, __version__
from ods_engine.features.language import Answers, Change
from ods_lsp.project import Opener, OpenProject, path_of

_KINDS = {
    "table": types.CompletionItemKind.Class,
    "macro": types.CompletionItemKind.Function,
    "column": types.CompletionItemKind.Field,
}
_LEFTOVERS_SHOWN = 10
Handler = Callable[[Answers, Path, int, Any], Any]


def serve(opener: Opener, folder: Path | None) -> None:
    """Serves on stdio until the client leaves. Without a folder, it finds the editor's project."""
    # With ranged changes, pygls would alter each range to fit lines that it splits at form feeds.
    server = LanguageServer("ods", __version__, types.TextDocumentSyncKind.Full)
    with ExitStack() as closing:
        project = OpenProject(server, opener, closing)
        _follow_files(server, project, folder)
        _answer_requests(server, project)
        server.start_io()


def _follow_files(server: LanguageServer, project: OpenProject, folder: Path | None) -> None:
    @server.feature(types.INITIALIZED)
    def initialized(params: types.InitializedParams) -> None:
        roots = [server.workspace.root_uri, *server.workspace.folders]
        if folder:
            project.start(folder)
        for root in [path_of(each) for each in roots if each] or [Path.cwd()]:
            project.find(root)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        project.find(path_of(params.text_document.uri))
        project.edit(params.text_document.uri, params.text_document.text)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        text = project.texts.get(params.text_document.uri, "")
        for each in params.content_changes:
            start, end = 0, len(text)
            if isinstance(each, types.TextDocumentContentChangePartial):
                start, end = map(project.positions(text).offset, (each.range.start, each.range.end))
            text = text[:start] + each.text + text[end:]
        project.edit(params.text_document.uri, text)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        project.edit(params.text_document.uri, None)

    for method in (types.TEXT_DOCUMENT_DID_SAVE, types.WORKSPACE_DID_CHANGE_WATCHED_FILES):
        server.feature(method)(lambda params: project.saved())


def _answer_requests(server: LanguageServer, project: OpenProject) -> None:
    def request(
        method: str, options: Any = None, afresh: bool = False
    ) -> Callable[[Handler], None]:
        def register(handler: Handler) -> None:
            async def handle(params: Any) -> Any:
                if (answers := await project.answers(afresh=afresh)) is None:
                    return None
                path = path_of(params.text_document.uri)
                position = getattr(params, "position", None)
                offset = project.positions(answers.text(path)).offset(position) if position else 0
                try:
                    return handler(answers, path, offset, params)
                except OdsError as error:
                    raise JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed) from None

            server.feature(method, options)(handle)

        return register

    def range_in(answers: Answers, path: Path, span: tuple[int, int]) -> types.Range:
        return project.positions(answers.text(path)).range(span)

    @request(types.TEXT_DOCUMENT_DEFINITION)
    def definition(answers: Answers, path: Path, offset: int, params: Any) -> Any:
        place = answers.definition(path, offset)
        return place and project.location(answers, place)

    @request(types.TEXT_DOCUMENT_REFERENCES)
    def references(answers: Answers, path: Path, offset: int, params: Any) -> Any:
        left_out = None if params.context.include_declaration else answers.definition(path, offset)
        places = answers.references(path, offset)
        return [project.location(answers, each) for each in places if each != left_out]

    @request(types.TEXT_DOCUMENT_HOVER)
    def hover(answers: Answers, path: Path, offset: int, params: Any) -> Any:
        if (found := answers.hover(path, offset)) is None:
            return None
        content = types.MarkupContent(types.MarkupKind.PlainText, found[1])
        return types.Hover(content, range_in(answers, path, found[0]))

    @request(
        types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[".", "'", '"'])
    )
    def completion(answers: Answers, path: Path, offset: int, params: Any) -> Any:
        items = [
            types.CompletionItem(label, kind=_KINDS[kind], detail=detail)
            for label, kind, detail in answers.completions(path, offset)
        ]
        return types.CompletionList(is_incomplete=False, items=items)

    @request(types.TEXT_DOCUMENT_CODE_LENS)
    def code_lens(answers: Answers, path: Path, offset: int, params: Any) -> Any:
        return [
            types.CodeLens(range_in(answers, path, (start, start)), types.Command(title, ""))
            for start, title in answers.lenses(path)
        ]

    @request(types.TEXT_DOCUMENT_PREPARE_RENAME)
    def prepare_rename(answers: Answers, path: Path, offset: int, params: Any) -> Any:
        span = answers.renamable(path, offset)
        return span and range_in(answers, path, span)

    @request(types.TEXT_DOCUMENT_RENAME, afresh=True)
    def rename(answers: Answers, path: Path, offset: int, params: Any) -> Any:
        change = answers.rename(path, offset, params.new_name)
        left = [f"{change.show(path)}:{line}: {why}" for path, line, why in change.leftovers]
        more = [f"and {len(left) - _LEFTOVERS_SHOWN} more"] if left[_LEFTOVERS_SHOWN:] else []
        message = "\n".join(["the rename is incomplete.", *left[:_LEFTOVERS_SHOWN], *more])
        if left and not change.paths:
            raise JsonRpcException(message, types.LSPErrorCodes.RequestFailed)
        edit = _workspace_edit(server, project, answers, change)
        if left:
            project.say(message)
        return edit


def _workspace_edit(
    server: LanguageServer, project: OpenProject, answers: Answers, change: Change
) -> types.WorkspaceEdit:
    edits = {}
    for path in change.paths:
        positions = project.positions(answers.text(path))
        splices = sorted(change.splices[path])
        edits[project.uri(path)] = [types.TextEdit(positions.range(s[:2]), s.text) for s in splices]
    workspace = server.client_capabilities.workspace
    able = workspace.workspace_edit if workspace else None
    if change.moves and "rename" not in ((able and able.resource_operations) or ()):
        message = "this editor can't rename files; use `ods agent rename`"
        raise JsonRpcException(message, types.LSPErrorCodes.RequestFailed)
    if not (able and (able.document_changes or change.moves)):
        return types.WorkspaceEdit(changes=edits)
    # With a version, the editor refuses the whole edit if a file has been typed in meanwhile.
    versions = {uri: server.workspace.get_text_document(uri).version for uri in edits}
    return types.WorkspaceEdit(
        document_changes=[
            *(
                types.TextDocumentEdit(
                    types.OptionalVersionedTextDocumentIdentifier(uri, versions[uri]), each
                )
                for uri, each in edits.items()
                if each
            ),
            *(
                types.RenameFile(project.uri(old), new.as_uri())
                for old, new in change.moves.items()
            ),
        ]
    )
