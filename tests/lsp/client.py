"""`ods lsp` behind pytest-lsp's client, with calls that wait for their answers."""

import asyncio
import re
import time
from contextlib import contextmanager

import pytest_lsp
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.support.environment import ODS

# Only so that a hung server fails its test.
TIMEOUT_SECS = 300
CURSOR = "‸"


class Editor:
    """Paths are from the project's folder. In a text to find, `‸` marks the cursor."""

    def __init__(self, root, loop, client):
        self.root, self.client, self._loop = root, client, loop
        self.texts, self._version, self._published = {}, 0, {}

        def published(params):
            self._published[params.uri] = params

        client.protocol.fm._features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = published

    def wait(self, request):
        return self._loop.run_until_complete(asyncio.wait_for(request, TIMEOUT_SECS))

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECS
        while not (found := condition()):
            assert time.monotonic() < deadline
            self.wait(asyncio.sleep(0.002))
        return found

    def uri(self, path):
        return (self.root / path).as_uri()

    def read(self, path):
        return self.texts[path] if path in self.texts else (self.root / path).read_bytes().decode()

    def type(self, path, old="", new=""):
        """Replaces some text without saving, by a ranged change. Opens the file if need be."""
        self._version += 1
        if path not in self.texts:
            self.texts[path] = self.read(path) if (self.root / path).exists() else ""
            item = types.TextDocumentItem(self.uri(path), "sql", self._version, self.texts[path])
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        text = self.texts[path]
        start = text.index(old)
        span = types.Range(position(text, start), position(text, start + len(old)))
        self.texts[path] = text.replace(old, new.replace(CURSOR, ""), 1)
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(
                types.VersionedTextDocumentIdentifier(self._version, self.uri(path)),
                [types.TextDocumentContentChangePartial(span, new.replace(CURSOR, ""))],
            )
        )

    def save(self, path):
        (self.root / path).write_bytes(self.texts[path].encode())
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self._document(path)))

    def close_all(self):
        for path in self.texts:
            self.client.text_document_did_close(
                types.DidCloseTextDocumentParams(self._document(path))
            )
        self.texts = {}

    def diagnostics(self, path, old="", new=""):
        """Types, and gives (severity, the marked text, message) for each diagnostic."""
        self.type(path, old, new)
        version, uri = self._version, self.uri(path)
        self.until(lambda: uri in self._published and self._published[uri].version == version)
        return self.published(path)

    def published(self, path):
        found = getattr(self._published.get(self.uri(path)), "diagnostics", [])
        return [(e.severity.name, self._text_in(path, e.range), e.message) for e in found]

    def definition(self, path, at):
        params = types.DefinitionParams(*self._at(path, at))
        found = self.wait(self.client.text_document_definition_async(params))
        return found and self._shown(found)

    def references(self, path, at, declaration=True):
        params = types.ReferenceParams(types.ReferenceContext(declaration), *self._at(path, at))
        return [*map(self._shown, self.wait(self.client.text_document_references_async(params)))]

    def hover(self, path, at):
        params = types.HoverParams(*self._at(path, at))
        found = self.wait(self.client.text_document_hover_async(params))
        return found and found.contents.value

    def completions(self, path, old, new):
        self.type(path, old, new)
        params = types.CompletionParams(*self._at(path, new))
        found = self.wait(self.client.text_document_completion_async(params))
        return [each.label for each in found.items]

    def lenses(self, path):
        params = types.CodeLensParams(self._document(path))
        return [
            e.command.title for e in self.wait(self.client.text_document_code_lens_async(params))
        ]

    def rename(self, path, at, new):
        """By file, its text after the rename, or its new name."""
        params = types.RenameParams(*self._at(path, at), new)
        texts = {}
        for each in self.wait(self.client.text_document_rename_async(params)).document_changes:
            if isinstance(each, types.RenameFile):
                texts[self._path(each.old_uri)] = self._path(each.new_uri)
                continue
            text = self.read(file := self._path(each.text_document.uri))
            for edit in reversed(each.edits):
                start, end = (offset(text, p) for p in (edit.range.start, edit.range.end))
                text = text[:start] + edit.new_text + text[end:]
            texts[file] = text
        return texts

    def _document(self, path):
        return types.TextDocumentIdentifier(self.uri(path))

    def _at(self, path, at):
        text = self.read(path)
        return self._document(path), position(
            text, text.index(at.replace(CURSOR, "")) + at.index(CURSOR)
        )

    def _path(self, uri):
        return to_fs_path(uri).removeprefix(f"{self.root}/")

    def _text_in(self, path, span):
        text = self.read(path)
        return text[offset(text, span.start) : offset(text, span.end)]

    def _shown(self, location):
        path = self._path(location.uri)
        line = location.range.start.line + 1
        return f"{path.rpartition('/')[2]}:{line}:{self._text_in(path, location.range)}"


def position(text, at):
    lines = re.split(r"\r\n|\n", text[:at])
    return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)


def offset(text, place):
    start = sum(len(line) + 1 for line in text.split("\n")[: place.line])
    return start + len(text[start:].encode("utf-16-le")[: 2 * place.character].decode("utf-16-le"))


@contextmanager
def editing(root, *args, workspace=None):
    """Starts the server elsewhere, as editors do, and names the workspace's folder to it."""
    loop, client = asyncio.new_event_loop(), pytest_lsp.make_test_lsp_client()
    asyncio.set_event_loop(loop)
    editor = Editor(root, loop, client)
    editor.wait(client.start_io(str(ODS), "lsp", *args, cwd="/"))
    capabilities = pytest_lsp.client_capabilities("visual-studio-code")
    capabilities.workspace.code_lens = None
    params = types.InitializeParams(capabilities, root_uri=(workspace or root).as_uri())
    editor.wait(client.initialize_session(params))
    try:
        yield editor
    finally:
        editor.wait(client.shutdown_session())
        editor.wait(client.stop())
        asyncio.set_event_loop(None)
        loop.close()
