"""Carries renamed columns through one node's SQL, and proves that its values stay the same.

There are several ways to do it, from letting the new name flow through the query to turning it
back into the old one as soon as it is read. Each is tried in turn: the template is edited, dbt
renders it again, and the analysis must find the same logic as before.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

from sqlglot import exp

from ods_engine.features.editing.workspace import Workspace
from ods_engine.project.node import Node
from ods_engine.project.source_map import SourceMap
from ods_engine.sql.columns.dialects import reserved_words, rules_for
from ods_engine.sql.columns.mentions import Mentions, Namer, Renames, find_mentions
from ods_engine.sql.columns.model import UNNAMED, TableColumn, TableLookup
from ods_engine.utils.splices import Span, Splice, line_end, line_start, spliced

#: The name that each of some namers is to give. None is the one that it has.
Chosen = dict[Span, str | None]
Way = Callable[[SourceMap, Mentions], Chosen]
Rendered = list[tuple[SourceMap, Mentions]]
PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LONGEST_LINE = 100


class TypedName(str):
    """A new name as the warehouse compares it, which is written as the user typed it."""

    typed: str


@dataclass
class Rewrite:
    """A node's file after one way of renaming."""

    text: str
    #: The new name of each of its columns that changes.
    outputs: dict[str, str] = field(default_factory=dict)
    #: Its columns that would have had a new name, but for an alias.
    kept: set[str] = field(default_factory=set)
    #: The renderings of `text`.
    rendered: Rendered = field(default_factory=list)
    #: The spans of `text` that still read a name that is gone.
    unedited: list[Span] = field(default_factory=list)
    #: A place at which ODS can't show that the values stay the same, and why.
    doubt: tuple[Span, str] | None = None

    @property
    def faults(self) -> tuple[bool, int]:
        """Orders rewrites, the best first."""
        return self.doubt is not None, len(self.unedited)

    @property
    def is_proven(self) -> bool:
        """Whether every use is edited, and the values are shown to stay the same."""
        return self.doubt is None and not self.unedited


class QueryRename:
    """Renames in one node. `find_table` gives the columns from before `renames`.

    `own` has the node's own columns that get a new name, and `keeps` says that no other may.
    With `flows`, it first tries passing its parents' new names on. Without, its other columns take
    a new name only through a star.
    """

    def __init__(
        self,
        workspace: Workspace,
        node: Node,
        find_table: TableLookup,
        renames: Renames,
        own: Mapping[str, str],
        keeps: bool,
        flows: bool = False,
    ) -> None:
        self._workspace, self._node, self._find_table = workspace, node, find_table
        self._renames, self._own, self._keeps = renames, own, keeps or bool(own)
        self._dialect, self._flows = workspace.graph.dialect, flows and not self._keeps
        self._text = workspace.template(node).text
        self._from_dbt = cache(
            lambda text: workspace.index.render(node, workspace.template(node, text), afresh=True)
        )
        #: Whether dbt can render it without the warehouse, and so can check an edit to its Jinja.
        self.is_static = bool(self._from_dbt(self._text))

    def best(self) -> Rewrite | None:
        """Gives the first way that works, or else the one that leaves least. None without SQL."""
        tried = []
        for rewrite in self._rewrites():
            if rewrite.is_proven:
                return rewrite
            tried.append(rewrite)
        return min(tried, key=lambda each: each.faults, default=None)

    def local(self, alias: Span, new: str) -> Rewrite | None:
        """Renames an alias that only the query itself reads. Its span is in the file's text."""

        def choose(source: SourceMap, found: Mentions) -> Chosen:
            return {s: new for s in found.identifiers if source.source(s) == alias}

        return next(self._attempts(self._text, [choose]), None)

    def _rewrites(self) -> Iterator[Rewrite]:
        ways: list[Way] = [self._at_outputs, self._at_inputs]
        if self._own:
            ways.insert(0, self._at_definition)
        elif self._flows:
            ways.insert(0, lambda source, found: {})
        yield from self._attempts(self._text, ways)
        for is_input, choose in ((False, self._at_outputs), (True, self._at_inputs)):
            if (text := self._with_star_listed(is_input)) != self._text:
                # Listing a star is a high price, and is paid only for a rename that then works.
                yield from (e for e in self._attempts(text, [choose]) if e.is_proven)

    def _attempts(self, text: str, ways: list[Way]) -> Iterator[Rewrite]:
        before, seen = self._render(text, is_renamed=False), set()
        for choose in ways if before else ():
            plans = [(source, found, choose(source, found)) for source, found in before]
            for in_arguments in (True, False) if self.is_static else (False,):
                splices = {s for plan in plans for s in self._splices(*plan, in_arguments)}
                if (edited := spliced(text, splices)) not in seen:
                    seen.add(edited)
                    yield self._checked(edited, plans)

    def _render(self, text: str, is_renamed: bool) -> Rendered:
        if self.is_static:
            maps = self._from_dbt(text)
        else:
            maps = self._workspace.index.render(
                self._node, self._workspace.template(self._node, text)
            )
        unchanged = {table: {old: old for old in names} for table, names in self._renames.items()}
        renames = self._renames if is_renamed else unchanged
        return [(m, find_mentions(m.sql, self._dialect, self._find_table, renames)) for m in maps]

    def _new_name(self, found: Mentions, chosen: Chosen, namer: Namer | None) -> str | None:
        for each in found.chain(namer):
            if isinstance(each, TableColumn):
                return self._renames.get(each.table, {}).get(each.column)
            if each in chosen:
                return chosen[each]
        return None

    def _at_definition(self, source: SourceMap, found: Mentions) -> Chosen:
        """Renames the alias that makes the column."""
        chosen: Chosen = {}
        for name, namer, _ in found.outputs:
            for root in found.chain(namer)[-1:] if name in self._own else ():
                if not isinstance(root, TableColumn) and found.is_alias(root):
                    chosen[root] = self._own[name]
        return self._at_outputs(source, found, chosen)

    def _at_outputs(
        self, source: SourceMap, found: Mentions, start: Chosen | None = None
    ) -> Chosen:
        """Gives each column its name by an alias, as late as possible."""
        chosen = dict(start or {})
        for name, namer, _ in found.outputs:
            is_wrong = self._new_name(found, chosen, namer) != self._own.get(name)
            for each in found.chain(namer) if is_wrong else ():
                if not isinstance(each, TableColumn) and (
                    found.is_item(each) or found.is_alias(each)
                ):
                    chosen[each] = self._own.get(name)
                    break
        return chosen

    def _at_inputs(self, source: SourceMap, found: Mentions) -> Chosen:
        """Turns each new name back into the old one where it is first selected."""
        reads = (span for span in found.namers if isinstance(found.first(span), TableColumn))
        return self._at_outputs(source, found, dict.fromkeys(filter(found.is_item, reads)))

    def _with_star_listed(self, is_input: bool) -> str:
        """Spells out the last star that passes on each renamed column, or the first."""
        splices = set()
        for source, found in self._render(self._text, is_renamed=False)[:1]:
            wanted: set[Namer | None] = {
                namer for name, namer, _ in found.outputs if name in self._own
            }
            wanted |= {
                TableColumn(key, old) for key, names in self._renames.items() for old in names
            }
            for star, columns in found.stars.items() if is_input else reversed(found.stars.items()):
                passed = {each.namer for each in columns}
                span = source.source(star, in_arguments=False)
                has_unnamed = any(each.name.startswith(UNNAMED) for each in columns)
                if span and wanted & passed and not has_unnamed:
                    wanted -= passed
                    splices.add(self._listing(span, [each.name for each in columns]))
        return spliced(self._text, splices)

    def _listing(self, star: Span, names: list[str]) -> Splice:
        text, qualifier = self._text, self._text[star[0] : star[1] - 1]
        items = [qualifier + spelled(name, self._dialect) for name in names]
        column = star[0] - line_start(text, star[0])
        if column + len(", ".join(items)) <= _LONGEST_LINE:
            return Splice(*star, ", ".join(items))
        newline = "\r\n" if text.startswith("\r\n", line_end(text, star[0])) else "\n"
        margin = re.sub(r"\S", " ", text[star[0] - column : star[0]])
        return Splice(*star, f",{newline}{margin}".join(items))

    def _splices(
        self, source: SourceMap, found: Mentions, chosen: Chosen, in_arguments: bool
    ) -> Iterator[Splice]:
        locate = partial(source.source, in_arguments=in_arguments)
        fold, as_ = rules_for(self._dialect).fold, "AS" if "SELECT" in source.sql else "as"

        def read_at(span: Span) -> str | None:
            return self._new_name(found, chosen, found.first(span))

        def old_at(span: Span) -> str:
            return fold(found.identifiers[span].name, found.identifiers[span].quoted)

        for span in found.identifiers:
            if (place := locate(span)) is None:
                continue
            old, token, read = old_at(span), source.sql[slice(*span)], read_at(span)
            given = chosen.get(span, read) or old
            name = token if given == old else spelled(given, self._dialect)
            column = found.aliased(span)
            was, now = (old_at(column), read_at(column) or old_at(column)) if column else ("", "")
            if column and now == given and was != old and (before := locate(column)):
                # `a as b` has become `b as b`.
                is_adjacent = place[1] - before[1] == span[1] - column[1]
                yield Splice(before[1], place[1]) if is_adjacent else Splice(*place, name)
            elif not found.is_alias(span) and given != (read or old):
                column_name = spelled(read, self._dialect) if read else token
                yield Splice(*place, f"{column_name} {as_} {name}")
            elif name != token:
                # A word such as `year` can be an alias only after `as`.
                needs_as = name.isalpha() and found.lacks_as(span, source.sql)
                yield Splice(*place, f"{as_} {name}" if needs_as else name)

    def _checked(self, text: str, plans: list[tuple[SourceMap, Mentions, Chosen]]) -> Rewrite:
        rewrite = Rewrite(text, rendered=self._render(text, is_renamed=True))
        start = self._workspace.template(self._node, text).span[0]
        for _, found, chosen in plans:
            pairs = ((e.name, self._new_name(found, chosen, e.namer)) for e in found.outputs)
            rewrite.outputs |= {old: new for old, new in pairs if new}
            flowing = {e.name for e in found.outputs if self._new_name(found, {}, e.namer)}
            rewrite.kept |= flowing - rewrite.outputs.keys()
        if len(rewrite.rendered) != len(plans):
            rewrite.doubt = (start, start), "its Jinja no longer renders after the edit"
            return rewrite
        for (source, before, chosen), (now, after) in zip(plans, rewrite.rendered, strict=True):
            missed = {each.name for each in before.misses.values()}
            lost = [span for span, each in after.misses.items() if each.name not in missed]
            lost += after.lateral if len(after.lateral) > len(before.lateral) else ()
            rewrite.unedited += map(now.place, lost)
            # A reader that already has the new name had no logic to keep.
            is_mended = missed and not after.misses and not after.problem and text == self._text
            problem = before.problem or (None if lost else after.problem)
            if problem and not is_mended:
                why = f"ODS can't follow this query: {problem}"
            elif not problem and self._keeps and rewrite.outputs != self._own:
                why = "a star or a macro gives this column, so it can't get an alias"
            elif text != self._text and self._has_unnamed_copy(before):
                why = "one of its columns has no alias, so the warehouse names it after this one"
            elif lost or is_mended or not (why := _why_different(before, after, rewrite.outputs)):
                continue
            torn = (
                source.place(span)
                for span, namers in before.namers.items()
                if len({self._new_name(before, chosen, each) for each in namers}) > 1
            )
            rewrite.doubt = _same_line(source.template.text, next(torn, (start, start)), text), why
        return rewrite

    def _has_unnamed_copy(self, found: Mentions) -> bool:
        unnamed = (each.value for each in found.outputs if each.name.startswith(UNNAMED))
        inputs = (each for value in unnamed for each in value.inputs)
        return not self._node.is_test and any(c in self._renames.get(t, ()) for t, c, _ in inputs)


def _why_different(before: Mentions, after: Mentions, outputs: Mapping[str, str]) -> str:
    """Says why an edited query may not give the same result. Empty if it does."""
    names = [outputs.get(each.name, each.name) for each in before.outputs]
    if names != [each.name for each in after.outputs] or len({*names}) < len(names):
        return "the new name clashes with another of its columns, or a macro sets it"
    if before.logic is not None and before.logic == after.logic:
        return ""
    why = "ODS can't show that this query keeps its values with the new name"
    if before.open_tables:
        return f"{why}, since it reads unknown columns: run `dbt docs generate` first"
    return why


def spelled(name: str, dialect: str) -> str:
    """Writes a column's name for SQL, with quotes only where it needs them."""
    if isinstance(name, TypedName):
        return name.typed
    is_plain = PLAIN_NAME.fullmatch(name) and rules_for(dialect).fold(name, False) == name
    if is_plain and name.lower() not in reserved_words(dialect):
        return name.lower()
    return exp.to_identifier(name, quoted=True).sql(dialect)


def _same_line(before: str, span: Span, after: str) -> Span:
    """The start of that line in an edited text, which has the same lines."""
    lines = after.split("\n")[: before.count("\n", 0, span[0])]
    at = sum(len(line) + 1 for line in lines)
    return at, at
