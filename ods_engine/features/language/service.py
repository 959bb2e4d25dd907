"""`LanguageService` follows a project's files, and `Answers` answers for one state of an editor."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ods_engine.config.settings import Settings
from ods_engine.context.project_context import existing_store
from ods_engine.context.reload_cache import store_mark
from ods_engine.features.ci import timings
from ods_engine.features.ci.project_folder import code_paths
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.column_rename import rename_alias, rename_column, why_fixed
from ods_engine.features.editing.model_rename import rename_model
from ods_engine.features.editing.project_index import ProjectIndex
from ods_engine.features.editing.unknown_names import (
    Diagnostic,
    place_of_problem,
    unknown_columns,
    unknown_refs,
)
from ods_engine.features.editing.workspace import Place, Workspace, read_text
from ods_engine.features.language import navigation
from ods_engine.features.language.completion import Completion, completions
from ods_engine.features.language.edit_impact import EditImpact
from ods_engine.features.language.hover import hover
from ods_engine.features.language.symbols import Column, nodes_of, symbol_at
from ods_engine.features.lineage.project_cache import ProjectCache
from ods_engine.project.node import Node
from ods_engine.sql.columns.context import NOT_A_COLUMN
from ods_engine.sql.columns.model import TableColumn
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.splices import Span

if TYPE_CHECKING:
    from ods_engine.runs.session import Session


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
        if symbol is None:
            return None
        text = hover(self._workspace, symbol.meaning, self.text(path)[slice(*symbol.span)])
        return (symbol.span, text) if text else None

    def completions(self, path: Path, offset: int) -> list[Completion]:
        """Lists what can be typed at a place."""
        return completions(self._workspace, self._index.known_path(path), offset)

    def diagnostics(self, path: Path) -> list[Diagnostic]:
        """Lists what is known to be wrong in a file."""
        workspace, path = self._workspace, self._index.known_path(path)
        has_nodes = bool(self._index.nodes_in(path))
        if not (has_nodes or self._is_in_project(path)):
            return []
        is_saved = workspace.read(path) == read_text(path)
        # A saved file with no node is one that dbt has disabled.
        nodes = nodes_of(workspace, path) if has_nodes or not is_saved else []
        # In code that renders, any unknown ref is in a branch that is off.
        renders = nodes and all(map(workspace.queries, nodes))
        found = [] if renders else list(unknown_refs(workspace, path))
        found += self._parse_problem(path) if is_saved and not found else ()
        for query in (query for node in nodes for query in workspace.queries(node)):
            found += unknown_columns(workspace, query)
        for _, impact in self._impacts(path):
            found += impact.diagnostics()
        return sorted(set(found))

    def troubled_files(self) -> list[Path]:
        """The project's files that may have diagnostics, going by their saved text."""
        index, datasets = self._index, self._workspace.graph.queries
        missing = (d.node for d in datasets if any(NOT_A_COLUMN in n for n in d.notes))
        paths = [index.path(node) for node in missing if node and index.is_own(node)]
        if place := place_of_problem(index):
            paths.append(place.path)
        return list(dict.fromkeys(paths))

    def lenses(self, path: Path) -> list[tuple[int, str]]:
        """Says, at the start of each model in a file, what saving it would rebuild."""
        found = self._impacts(self._index.known_path(path))
        return [(start, impact.cost(self._times)) for start, impact in found]

    def renamable(self, path: Path, offset: int) -> Span | None:
        """The span of the model's or the column's name at a place."""
        symbol = symbol_at(self._workspace, self._index.known_path(path), offset)
        if symbol is None or not isinstance(symbol.meaning, Node | Column):
            return None
        # On the word `ref`, the symbol is the whole call.
        return None if "(" in self.text(path)[slice(*symbol.span)] else symbol.span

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
        output = meaning.output
        column = output if output and output.table in graph.datasets else None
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

    def _is_in_project(self, path: Path) -> bool:
        """An editor also shows us other projects' files, and dbt's compiled ones."""
        folders = (each.resolve() for each in code_paths(self._index.root))
        return path in self._index.own_files or any(map(path.is_relative_to, folders))

    def _parse_problem(self, path: Path) -> Iterator[Diagnostic]:
        place = place_of_problem(self._index)
        if self.problem and place and place.path == path:
            message = self.problem.message
            yield Diagnostic(place.span, "parse", f"{message[0].upper()}{message[1:]}")
