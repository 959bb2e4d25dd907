"""Renames columns through a project: their readers, their tests and their YAML.

A reader that passes a column on under its name passes the new name on too, unless others rely on
its columns. Then it keeps the old name by an alias.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from ods_engine.features.editing.change import Change
from ods_engine.features.editing.project_index import YAML_SUFFIXES
from ods_engine.features.editing.query_rename import (
    PLAIN_NAME,
    QueryRename,
    Rewrite,
    TypedName,
    spelled,
)
from ods_engine.features.editing.unedited_uses import (
    config_splices,
    in_macro_branches,
    in_macros_and_vars,
    in_project_setting,
    spelled_tables,
    unedited_uses,
)
from ods_engine.features.editing.workspace import Place, Workspace
from ods_engine.features.editing.yaml_columns import (
    column_mentions,
    column_uses,
    config_values,
    header_span,
)
from ods_engine.lineage.changes import same_table
from ods_engine.lineage.graph import Dataset
from ods_engine.lineage.impact.stored_tables import REFRESHED
from ods_engine.project.jinja_reach import strings_in
from ods_engine.project.jinja_tags import refs_in
from ods_engine.project.node import Node
from ods_engine.sql.columns.dialects import reserved_words, rules_for
from ods_engine.sql.columns.mentions import Renames
from ods_engine.sql.columns.model import ResolvedTable
from ods_engine.sql.names import TableName
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.splices import Span, Splice, splices_between, word_spans

#: Postgres cuts a longer name short.
MAX_NAME_CHARS = 63
_MAX_ROUNDS = 5
KEEPS_ITS_QUERY = "dbt keeps the old query of {} until you build it with --full-refresh"


def rename_column(workspace: Workspace, dataset: Dataset, old: str, new: str) -> Change:
    """Plans the rename of one column. A column that others rely on gets no edit, and a leftover."""
    graph, node = workspace.graph, dataset.node
    columns, new = workspace.columns(dataset.id), checked_name(new, graph.dialect)
    if node is None:
        raise graph.no_such_column(dataset, old)
    if node.kind == "source" and new in (columns or ()) and old not in (columns or ()):
        return follow_renames(workspace, {dataset.id: {old: new}})
    selected = {e.name for query in workspace.queries(node) for e in query.mentions.outputs}
    if old not in {*(columns or graph.column_names(dataset)), *selected}:
        raise graph.no_such_column(dataset, old)
    is_in_table = new in dataset.stored_only
    if new in {*(columns or ()), *selected} and not is_in_table:
        raise name_error(f"`{dataset.name}` already has a column `{new}`")
    why, place = why_fixed(workspace, node), Place(workspace.index.path(node))
    table = f"the table of {dataset.name} is kept from one build to the next"
    if not (why or is_in_table) and node.accumulates and _adds_columns(node):
        why = (
            f"{table}, and its old rows would lose their values. Rename the column in the "
            "warehouse, run `dbt docs generate`, and rename it here again"
        )
    if why:
        change = Change(workspace)
        change.leave(place, f"`{old}` was not renamed: {why}")
        return change
    change = _best(workspace, {dataset.id: {old: new}}, is_made=False)
    if node.writes_in_place and not is_in_table:
        change.leave(place, f"{table}: rename `{old}` there too, or build with --full-refresh")
    return change


def follow_renames(workspace: Workspace, made: Renames) -> Change:
    """Plans what readers need after some columns have been renamed. They keep their own names."""
    return _best(workspace, made, is_made=True)


def rename_alias(workspace: Workspace, node: Node, alias: Span, new: str) -> Change:
    """Plans the rename of a column that never leaves its query."""
    rename = _ColumnRename(workspace, {}, set(), False)
    query = QueryRename(workspace, node, workspace.table_lookup(node), {}, {}, keeps=True)
    old = workspace.template(node).text[slice(*alias)].strip('"`')
    rename.take(node, query, query.local(alias, checked_name(new, workspace.graph.dialect)), [old])
    return rename.change


def why_fixed(workspace: Workspace, node: Node) -> str | None:
    """Says why ODS never changes a node's name or its columns' names, if it doesn't."""
    name = workspace.project.label(node)
    if node.kind == "source":
        return f"{name} is a source, so rename it where it is loaded, and then run `ods agent fix`"
    if not workspace.index.is_own(node):
        return f"{name} belongs to the package {node.package_name}"
    reasons = {
        "has a contract": node.has_contract,
        "is public": node.access == "public",
        "has versions": node.version is not None,
    }
    what = next((reason for reason, holds in reasons.items() if holds), None)
    return what and f"{name} {what}, so make that change in a new version of it"


def checked_name(name: str, dialect: str) -> str:
    """Gives a new name as the warehouse will have it. Raises unless it needs no quotes."""
    if not PLAIN_NAME.fullmatch(name) or len(name) > MAX_NAME_CHARS:
        raise name_error(f"`{name[: 2 * MAX_NAME_CHARS]}` is not a plain name")
    if name.lower() in reserved_words(dialect):
        raise name_error(f"`{name}` is a reserved word in SQL")
    rules = rules_for(dialect)
    checked = TypedName(rules.fold(name, quoted=False))
    # Postgres would keep the capitals of a seed's header, and drop those in SQL.
    checked.typed = name if rules.case_blind or rules.upper_case else name.lower()
    return checked


def name_error(message: str) -> OdsError:
    """Makes the error for a new name that can't be used."""
    hint = f"choose a new name of up to {MAX_NAME_CHARS} letters, digits and underscores"
    return OdsError(ErrorCode.BAD_NEW_NAME, message, hint)


def _adds_columns(node: Node) -> bool:
    """Whether a build would add the new column to its table, empty, where others fail."""
    changes = ("append_new_columns", "sync_all_columns")
    return node.kind == "snapshot" or node.config.get("on_schema_change") in changes


def _best(workspace: Workspace, starts: Renames, is_made: bool) -> Change:
    """Where a reader can't take the new name, it tries again with that name stopped above it."""
    tried, stops = [], set[str]()
    for _ in range(_MAX_ROUNDS):
        rename = _ColumnRename(workspace, starts, stops, is_made)
        tried.append(rename.plan())
        if not (more := rename.in_the_way - stops - starts.keys()):
            break
        stops = stops | more
    return min(tried, key=lambda change: len(change.leftovers))


class _ColumnRename:
    def __init__(
        self,
        workspace: Workspace,
        starts: Renames,
        stops: Collection[str],
        is_made: bool,
    ) -> None:
        self.workspace, self.index, self.graph = workspace, workspace.index, workspace.graph
        self.change = Change(workspace)
        #: The renamed datasets that caused a leftover.
        self.in_the_way: set[str] = set()
        self._starts, self._stops, self._is_made = starts, stops, is_made
        self._renames = {
            each.id: dict(names)
            for key, names in starts.items()
            for each in same_table(self.graph, self.graph.datasets[key])
            if each.id == key or each.kind == "source"
        }
        #: Each (node id, config key) whose value was edited or listed.
        self._edited_config: set[tuple[str, str]] = set()

    def plan(self) -> Change:
        places, nodes = self.graph.positions, self.workspace.project.nodes
        pending = {node.id for key in self._renames for node in self.index.readers(key)}
        pending |= set() if self._is_made else self._starts.keys()
        done: set[str] = set()
        while pending := pending - done:
            done.add(key := min(pending, key=lambda each: (places.get(each, len(places)), each)))
            count = len(self.change.leftovers)
            self._visit(nodes[key])
            if len(self.change.leftovers) > count:
                self.in_the_way |= self._parents(nodes[key]).keys()
            if key in self._renames:
                pending |= {node.id for node in self.index.readers(key)}
        for key, names in self._renames.items():
            count = len(self.change.leftovers)
            for old, new in names.items():
                self._in_yaml(nodes[key], old, new)
                self._leave(self._in_config(nodes[key], old))
                self._leave(self._outside_readers(nodes[key], old))
                name = self.graph.datasets[key].name
                self.change.notes.append(f"{name}.{old} becomes {new}")
            self.in_the_way |= {key} if len(self.change.leftovers) > count else set()
        return self.change

    def take(
        self, node: Node, query: QueryRename, rewrite: Rewrite | None, olds: Collection[str]
    ) -> None:
        """Adds a node's rewrite to the change, with all that it leaves."""
        path, change = self.index.path(node), self.change
        if rewrite is None:
            why = "ODS has no SQL for it without the warehouse: run `dbt compile` first"
            return change.leave(Place(path), why)
        before, text = self.workspace.template(node).text, rewrite.text
        if not self.index.is_own(node) or path.suffix != ".sql":
            if text != before or rewrite.outputs or not rewrite.is_proven:
                change.leave(
                    Place(path), f"{node.name} reads the column, in SQL that ODS can't edit"
                )
            return None
        for span, why in unedited_uses(rewrite, olds):
            change.leave(Place(path, span), why, text)
        # A macro that asks the warehouse may answer otherwise once a parent has changed.
        if rewrite.unedited or (self._parents(node) and not query.is_static):
            self._leave_macros([node.code], olds)
        self._leave(in_macro_branches(self.workspace, node, rewrite, olds))
        if node.materialized in REFRESHED and (text != before or rewrite.outputs):
            change.leave(Place(path), KEEPS_ITS_QUERY.format(node.name))
        template = self.workspace.template(node)
        for key, splice in config_splices(template, rewrite.outputs, self.graph.dialect):
            self._edited_config.add((node.id, key))
            change.splices[path].add(splice)
        change.splices[path].update(splices_between(before, text))
        return None

    def _parents(self, node: Node) -> dict[str, dict[str, str]]:
        dataset = self.graph.datasets.get(node.id)
        keys = (*node.parents, *(dataset.parents if dataset else ()))
        return {key: self._renames[key] for key in keys if key in self._renames}

    def _visit(self, node: Node) -> None:
        parents, path = self._parents(node), self.index.path(node)
        own = {} if self._is_made else self._starts.get(node.id, {})
        olds = {*own, *(old for names in parents.values() for old in names)}
        if node.kind == "source":
            self._renames[node.id] = {o: n for names in parents.values() for o, n in names.items()}
        elif node.kind == "seed":
            self._in_header(path, own)
        elif node.is_python:
            self.change.leave(
                Place(path), "it is a Python model, whose use of columns ODS can't see"
            )
        elif node.test_metadata:
            self._check_generic_test(node, olds)
        elif own or (node.code and node.kind != "operation"):
            self._in_query(node, own, olds)
        for hook in (*node.hooks, *([node.code] if node.kind == "operation" else [])):
            if any(word_spans(old, hook) for old in olds):
                self.change.leave(Place(path), f"a hook of {node.name} may name the column")
            self._leave_macros([hook], olds)

    def _in_query(self, node: Node, own: Mapping[str, str], olds: Collection[str]) -> None:
        lookup = self.workspace.table_lookup(node)

        def find_table(name: TableName) -> ResolvedTable:
            key, columns = lookup(name)
            back = {n: o for o, n in self._renames.get(key, {}).items() if o not in (columns or ())}
            return ResolvedTable(key, columns and {back.get(c, c): t for c, t in columns.items()})

        why_kept, renames = self._why_kept(node), {**self._renames}
        query = QueryRename(
            self.workspace, node, find_table, renames, own, bool(why_kept), not self._is_made
        )
        rewrite = query.best()
        self.take(node, query, rewrite, olds)
        if rewrite and rewrite.outputs and node.id in self.graph.datasets:
            self._renames[node.id] = self._renames.get(node.id, {}) | rewrite.outputs
        if rewrite and not (own or self._is_made) and node.id in self.graph.datasets:
            why = why_kept or "the new name can't be carried through it"
            self.change.notes += (f"{node.name} keeps `{n}`, since {why}" for n in rewrite.kept)

    def _why_kept(self, node: Node) -> str | None:
        project = self.workspace.project
        if node.id not in self.graph.datasets:
            return None
        if node.has_contract or node.access == "public" or node.version is not None:
            return "it has a contract" if node.has_contract else "other projects may read it"
        if node.accumulates:
            return "its table is kept from one build to the next"
        if any(each.kind == "exposure" for each in self.index.readers(node.id)):
            return "an exposure reads it"
        if any(node.id in each.parents for each in project.semantic_models):
            return "a semantic model reads it"
        return "the new name can't be carried past it" if node.id in self._stops else None

    def _in_header(self, path: Path, own: Mapping[str, str]) -> None:
        for old, new in own.items():
            if span := header_span(old, self.workspace.read(path), ",;|\t"):
                self.change.splices[path].add(Splice(*span, spelled(new, self.graph.dialect)))

    def _check_generic_test(self, test: Node, olds: Collection[str]) -> None:
        """Its arguments are edited with its YAML. This is for what comes from elsewhere."""
        where = str(test.config.get("where") or "")
        filtered_by = [old for old in olds if word_spans(old, where)]
        self._leave(in_project_setting(self.workspace, "where", filtered_by))
        self._leave_macros([where, *strings_in(test.test_metadata.get("kwargs"))], olds)
        if self.index.references.is_built_in(test):
            return
        self._leave_macros([test.code], olds)
        if len(test.parents) > 1 and self.index.is_introspective(test):
            why = f"the test {self.workspace.project.label(test)} may compare columns by name"
            self.change.leave(Place(self.index.path(test)), why)

    def _in_yaml(self, node: Node, old: str, new: str) -> None:
        for path, each in column_mentions(self.workspace, node, old):
            self._edited_config.update((node.id, key) for key in each.keys)
            if word := each.renamed(new, self.graph.dialect):
                self.change.splices[path].add(Splice(*each.span, word))
            else:
                self.change.leave(Place(path, each.span), f"this may name {node.name}.{old}")

    def _in_config(self, node: Node, old: str) -> Iterator[tuple[Place, str]]:
        """Yields the config that dbt resolved, where no edit or leftover accounts for it."""
        for key, value in node.config.items():
            if key == "unique_key" and not node.accumulates:
                continue
            texts = config_values({key: value})
            sure = [
                e for text in texts for e in column_uses(old, text, self.graph.dialect).values()
            ]
            if sure and not (all(sure) and (node.id, key) in self._edited_config):
                places = (place for place, _ in in_project_setting(self.workspace, key, [old]))
                place = next(places, Place(self.index.path(node)))
                yield place, f"the {key} of {node.name} names `{old}`"

    def _outside_readers(self, node: Node, old: str) -> Iterator[tuple[Place, str]]:
        """Yields what may read a column, though dbt lists it as no reader for this target."""
        workspace, index = self.workspace, self.index
        macros = [m for m in workspace.project.macros.values() if m.package == index.project.name]
        calls = [f"{{{{ {m.name}() }}}}" for m in macros if self._refers(m.code, node)]
        yield from in_macros_and_vars(workspace, calls, [old])
        code = {path for path in index.own_files if path.suffix not in YAML_SUFFIXES}
        seen = code & {index.path(each) for each in (node, *index.readers(node.id))}
        others = code - {*map(index.path, macros)}
        paths = {p for p in others if self._refers(workspace.read(p), node, p.suffix == ".py")}
        paths |= {place.path for place in spelled_tables(workspace, node)}
        for path in (paths - seen) | {*self._fixture_files(node)}:
            for span in word_spans(old, workspace.read(path))[:1]:
                yield Place(path, span), f"this may name {node.name}.{old}"

    def _refers(self, text: str, node: Node, is_python: bool = False) -> bool:
        calls = refs_in(text, anywhere=is_python) if node.name in text else ()
        return node in map(self.index.referred, calls)

    def _fixture_files(self, node: Node) -> Iterator[Path]:
        models = [node, *self.index.readers(node.id)]
        tests = (t for each in models for t in self.index.readers(each.id) if t.kind == "unit_test")
        for test in tests:
            inputs = [
                e
                for e in test.given
                if node.name in str(e.get("input")) or e.get("input") == "this"
            ]
            for fixture in (*inputs, *([test.expect] if node.id in test.parents else [])):
                yield from self.index.fixtures.get(str(fixture.get("fixture")), ())

    def _leave_macros(self, texts: list[str], olds: Collection[str]) -> None:
        self._leave(in_macros_and_vars(self.workspace, texts, olds))

    def _leave(self, uses: Iterable[tuple[Place, str]]) -> None:
        for place, why in uses:
            self.change.leave(place, why)
