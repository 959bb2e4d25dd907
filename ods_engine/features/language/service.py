"""`LanguageService` follows a project's files, and `Answers` answers for one state of an editor."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ods_engine.config.settings import Settings
from ods_engine.context.project_context import existing_store
from ods_engine.context.reload_cache import store_mark
from ods_engine.features.ci import timings
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.column_rename import rename_alias, rename_column, why_fixed
from ods_engine.features.editing.model_rename import rename_model
from ods_engine.features.editing.project_index import ProjectIndex
from ods_engine.features.editing.unknown_names import Diagnostic, unknown_columns, unknown_refs
from ods_engine.features.editing.workspace import Place, Workspace, read_text
from ods_engine.features.language import navigation
from ods_engine.features.language.completion import Completion, completions
from ods_engine.features.language.edit_impact import EditImpact
from ods_engine.features.language.hover import hover
from ods_engine.features.language.symbols import Column, nodes_of, symbol_at
from ods_engine.features.lineage.project_cache import ProjectCache
from ods_engine.project.node import Node
from ods_engine.sql.columns.model import TableColumn
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.splices import Span, line_end, word_spans

if TYPE_CHECKING:
    from ods_engine.runs.session import Session

_FILE = re.compile(r"[\w./\\-]+\.(?:sql|py|ya?ml)\b")
_QUOTED = re.compile(r"""['"`](\w+)['"`]""")


class LanguageService:
    """The project as dbt last parsed it. `refresh` may run on another thread than the answers."""

    def __init__(self, settings: Settings, session: "Session", vars: Mapping[str, Any]) -> None:
        self._cache = ProjectCache(settings, None, {"vars": vars}, session)
        self._lock = threading.Lock()
        self._made_from: object = None
        self._current: tuple[ProjectIndex, Mapping[str, int]] | None = None

    def refresh(self) -> bool:
        """Catches up with the files and the store, and says whether anything has changed."""
        with self._lock:
            cache = self._cache
            cache.update()
            lineage = cache.consistently(cache.lineage)
            made_from = lineage, cache.parsed, cache.problem, store_mark(cache.settings.store.path)
            if made_from == self._made_from:
                return False
            index, builds = ProjectIndex(cache), {}
            with suppress(OdsError), existing_store(cache.settings) as database:
                target = cache.settings.target or ""
                builds = timings.last_builds(database, index.project, target) if database else {}
            index.warm()
            times = timings.last_times(builds, cache.settings.target_dir)
            self._current, self._made_from = (index, times), made_from
            return True

    def answers(self, unsaved: Mapping[Path, str]) -> "Answers | None":
        """Gives the answers for the texts that an editor has open. None before any `refresh`."""
        current = self._current
        return Answers(Workspace(current[0], unsaved), current[1]) if current else None


class Answers:
    """Answers about files, by the offsets of characters in their texts. For one thread."""

    def __init__(self, workspace: Workspace, times: Mapping[str, int]) -> None:
        self._workspace, self._index, self._times = workspace, workspace.index, times
        #: Why the saved project doesn't parse.
        self.problem = self._index.problem

    def text(self, path: Path) -> str:
        """A file's text, as the answers take it."""
        return self._workspace.read(self._index.known_path(path))

    def definition(self, path: Path, offset: int) -> Place | None:
        """Finds where the ref, source, macro, CTE or column at a place is defined."""
        symbol = symbol_at(self._workspace, self._index.known_path(path), offset)
        return symbol and navigation.definition(self._workspace, symbol.meaning)

    def references(self, path: Path, offset: int) -> list[Place]:
        """Finds each use of it, and its definition if that is a name in SQL or in a macro."""
        symbol = symbol_at(self._workspace, self._index.known_path(path), offset)
        return sorted({*navigation.references(self._workspace, symbol.meaning)}) if symbol else []

    def hover(self, path: Path, offset: int) -> tuple[Span, str] | None:
        """Describes it."""
        symbol = symbol_at(self._workspace, self._index.known_path(path), offset)
        text = symbol and hover(
            self._workspace, symbol.meaning, self.text(path)[slice(*symbol.span)]
        )
        return (symbol.span, text) if symbol and text else None

    def completions(self, path: Path, offset: int) -> list[Completion]:
        """Lists what can be typed at a place."""
        return completions(self._workspace, self._index.known_path(path), offset)

    def diagnostics(self, path: Path) -> list[Diagnostic]:
        """Lists what is known to be wrong in a file."""
        workspace, path = self._workspace, self._index.known_path(path)
        found = list(unknown_refs(workspace, path))
        is_saved = workspace.read(path) == read_text(path)
        found += self._parse_problem(path) if is_saved and not found else ()
        # A saved file with no node is one that dbt has disabled.
        for node in nodes_of(workspace, path) if self._index.nodes_in(path) or not is_saved else ():
            found += (
                e for query in workspace.queries(node) for e in unknown_columns(workspace, query)
            )
        found += (each for impact in self._impacts(path) for each in impact[1].diagnostics())
        return sorted(set(found))

    def troubled_files(self) -> list[Path]:
        """The project's files that may have diagnostics, going by their saved text."""
        index, datasets = self._index, self._workspace.graph.queries
        missing = (d.node for d in datasets if any("not a known column" in n for n in d.notes))
        paths = [index.path(node) for node in missing if node and index.is_own(node)]
        return list(dict.fromkeys([*paths, *self._files_at_fault()]))

    def lenses(self, path: Path) -> list[tuple[int, str]]:
        """Says, at the start of each model in a file, what saving it would rebuild."""
        found = self._impacts(self._index.known_path(path))
        return [(start, impact.cost(self._times)) for start, impact in found]

    def renamable(self, path: Path, offset: int) -> Span | None:
        """The span of the model's or the column's name at a place."""
        symbol = symbol_at(self._workspace, self._index.known_path(path), offset)
        is_name = symbol and isinstance(symbol.meaning, Node | Column)
        return (
            symbol.span
            if symbol and is_name and "(" not in self.text(path)[slice(*symbol.span)]
            else None
        )

    def rename(self, path: Path, offset: int, new: str) -> Change:
        """Plans the rename of a model, or of a column from the first model that has its name."""
        workspace, graph = self._workspace, self._workspace.graph
        if self.problem:
            raise self.problem.with_traceback(None)
        symbol = symbol_at(workspace, self._index.known_path(path), offset)
        meaning = symbol.meaning if symbol else None
        if isinstance(meaning, Node):
            return rename_model(workspace, meaning, new)
        if not isinstance(meaning, Column):
            raise OdsError(ErrorCode.UNKNOWN_NAME, "there is no model or column here to rename")
        root, query = meaning
        column = (
            meaning.output if meaning.output and meaning.output.table in graph.datasets else None
        )
        if isinstance(root, TableColumn):
            for above, _, _ in navigation.origins(workspace, root):
                node = workspace.project.nodes.get(above.table)
                if node is None or why_fixed(workspace, node) or node.writes_in_place:
                    break
                column = above
            column = column or root
        elif column is None and query:
            return rename_alias(workspace, query.node, query.map.place(root), new)
        assert column is not None
        return rename_column(workspace, graph.find(column.table), column.column, new)

    def _impacts(self, path: Path) -> Iterator[tuple[int, EditImpact]]:
        workspace = self._workspace
        for node in self._index.nodes_in(path) if path.suffix == ".sql" else ():
            for query in workspace.queries(node)[:1] if node.id in workspace.graph.datasets else ():
                yield query.map.template.span[0], EditImpact(workspace, query)

    def _files_at_fault(self) -> list[Path]:
        names = _FILE.findall(self.problem.message) if self.problem else []
        paths = self._index.own_files
        return [path for name in names for path in paths if path.as_posix().endswith(f"/{name}")][
            :1
        ]

    def _parse_problem(self, path: Path) -> Iterator[Diagnostic]:
        if self.problem and path in self._files_at_fault():
            text, message = self._workspace.read(path), self.problem.message
            spans = (
                s for name in reversed(_QUOTED.findall(message)) for s in word_spans(name, text)
            )
            yield Diagnostic(
                next(spans, (0, line_end(text, 0))), "parse", f"{message[0].upper()}{message[1:]}"
            )
