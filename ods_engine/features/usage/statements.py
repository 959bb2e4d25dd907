"""What a query's text reads. The text goes no further than here."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sqlglot import exp

from ods_engine.features.usage.relations import Relations
from ods_engine.models.usage import ANYWHERE, EVERY_COLUMN, MAYBE, Columns, joined
from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import Certainty, QueryAnalysis, ResolvedTable
from ods_engine.sql.names import TableName
from ods_engine.sql.parsing import UnreadableSqlError, parse_shared
from ods_engine.utils.table_reader import name_parts

_LEADING = re.compile(r"(?:\s+|(?:--|#)[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_PART = r'(?:"[^"\n]{1,300}"|`[^`\n]{1,300}`|[\w$]++(?:-\w++)*+)'
_NAME = rf"{_PART}(?:\s*+\.\s*+{_PART}){{0,2}}"
_MENTION = re.compile(rf"(\b(?:from|join|copy|table|using)\s+(?:only\s+)?)?({_NAME})", re.I)
_WRITE = re.compile(
    r"(?:create\s+(?:\w+\s+){0,5}?(?:table|view)(?:\s+if\s+not\s+exists)?|insert\s+into|update"
    rf"|merge(?:\s+into)?|delete\s+from|refresh\s+materialized\s+view)\s+({_NAME})",
    re.IGNORECASE,
)
_MAKES_VIEW = re.compile(r"create\s+(?:or\s+replace\s+)?view\b", re.IGNORECASE)
_READS_NO_ROWS = re.compile(
    r"(?:(?:alter|analy[sz]e|cluster|comment|drop|grant|lock|reindex|revoke|show|truncate|vacuum"
    rf"|create\s+(?:unique\s+)?index)\b|copy\s+{_NAME}\s*(?:\([^)]*\)\s*)?from\b)[^;]*+;?\s*$",
    re.IGNORECASE,
)
#: Values that can't change which columns are read. Dashboards vary little else.
_PLAIN_VALUE = re.compile(r"'(?:\d[\d :.TZ+-]*+|[\w@.-]*+)'|(?<=[=<>]) ?\d++\b")
_PARAMETER = re.compile(r"(?<![\w$])\$\d+")
_WRAPPERS = (exp.Create, exp.Insert, exp.Export)
_MAX_REMEMBERED = 10_000


@dataclass
class QueryReads:
    """What one query did."""

    kind: Literal["query", "own", "skipped"] = "query"
    #: By node id, which may be `ANYWHERE` or start with `MAYBE`.
    nodes: dict[str, Columns] = field(default_factory=dict)
    #: The tables that it read outside the project.
    others: set[TableName] = field(default_factory=set)
    is_unanalysed: bool = False

    def add(self, nodes: Iterable[str], columns: Columns) -> None:
        """Notes that the query read these columns of each node."""
        for node in nodes:
            self.nodes[node] = joined(self.nodes[node], columns) if node in self.nodes else columns

    def suspect(self, nodes: Iterable[str]) -> None:
        """Notes that the query may have read these nodes."""
        self.add((MAYBE + node for node in nodes), EVERY_COLUMN)

    def include(self, other: "QueryReads") -> None:
        """Adds what another query read."""
        for node, columns in other.nodes.items():
            self.add([node], columns)
        self.others |= other.others
        self.is_unanalysed |= other.is_unanalysed


OWN, SKIPPED = QueryReads("own"), QueryReads("skipped")
HIDDEN = QueryReads(nodes={ANYWHERE: EVERY_COLUMN})


class Statements:
    """Finds the nodes and columns that SQL reads, and remembers the answers.

    `views` has the SQL of views outside the project, through which it can be read.
    """

    def __init__(
        self, relations: Relations, dialect: str, views: Mapping[TableName, str] | None = None
    ) -> None:
        self._relations = relations
        self._dialect = dialect
        self._views: dict[TableName, list[str]] = {}
        for name, sql in (views or {}).items():
            for start in range(len(name)):
                self._views.setdefault(name[start:], []).append(sql)
        self._known: dict[bytes, QueryReads] = {}

    def read(self, sql: str) -> QueryReads:
        """Finds what one statement reads. The caller must not change the result."""
        if self._relations.own_queries.has(sql):
            return OWN
        # A BI tool's comment is new for each query.
        sql = _LEADING.sub("", sql, count=1)
        reading = self._through_views(self._remembered(sql))
        if reading.nodes and _MAKES_VIEW.match(sql):
            # Making a view reads nothing, but the view needs those columns.
            return QueryReads(
                nodes={MAYBE + k.removeprefix(MAYBE): v for k, v in reading.nodes.items()}
            )
        return reading

    def _through_views(self, reading: QueryReads) -> QueryReads:
        if reading.others.isdisjoint(self._views):
            return reading
        whole, seen = QueryReads(), set[TableName]()
        whole.include(reading)
        while pending := (whole.others & self._views.keys()) - seen:
            seen |= pending
            for definition in (each for name in pending for each in self._views[name]):
                whole.include(self._remembered(definition))
        return whole

    def _remembered(self, sql: str) -> QueryReads:
        key = hashlib.sha256(_PLAIN_VALUE.sub("?", sql).encode(errors="replace")).digest()
        if key not in self._known:
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            self._known[key] = self._read(sql)
        return self._known[key]

    def _read(self, sql: str) -> QueryReads:
        if _READS_NO_ROWS.match(sql):
            return SKIPPED
        write = _WRITE.match(sql)
        if write and self._relations.is_built(_parts(write[1])):
            return OWN
        # A loader that adds rows to a source doesn't read it.
        is_load = sql[:6].lower() in ("insert", "create") and "returning" not in sql.lower()
        by_words = self._by_words(sql[write.end() :] if write and is_load else sql)
        if not by_words.nodes:
            return by_words
        # pg_stat_statements has $1 for each constant, also where only a constant can stand.
        query = self._query(_PARAMETER.sub("'1'", sql) if self._dialect == "postgres" else sql)
        return (query and self._by_analysis(query)) or by_words

    def _query(self, sql: str) -> str | None:
        try:
            (tree,) = parse_shared(sql, self._dialect)[1]
            if isinstance(tree, _WRAPPERS) and not tree.args.get("with_"):
                inner = tree.this if isinstance(tree, exp.Export) else tree.expression
                return inner.sql(self._dialect) if isinstance(inner, exp.Query) else None
        except (UnreadableSqlError, ValueError, RecursionError):
            return None
        return sql

    def _by_words(self, sql: str) -> QueryReads:
        """Every column of each relation that it seems to name."""
        reading = QueryReads(is_unanalysed=True)
        for keyword, text in set(_MENTION.findall(sql)):
            name = _parts(text)
            nodes = self._relations.find(name)
            if nodes and (keyword or len(name) > 1):
                reading.add(nodes, EVERY_COLUMN)
            elif nodes:
                reading.suspect(nodes)
            elif keyword or name in self._views:
                reading.others.add(name)
        return reading

    def _by_analysis(self, sql: str) -> QueryReads | None:
        names: dict[str, TableName] = {}

        def find_table(spelled: TableName) -> ResolvedTable:
            name = tuple(part.lower() for part in spelled)
            names[repr(name)] = name
            nodes = self._relations.find(name)
            # A bare name may be another schema's table, with other columns.
            is_sure = len(nodes) == 1 and len(name) > 1
            return ResolvedTable(
                repr(name), self._relations.columns.get(nodes[0]) if is_sure else None
            )

        analysis = analyse(sql, self._dialect, find_table)
        parts = [analysis.rows, *(column.derivation for column in analysis.columns)]
        if any(part.certainty is Certainty.UNKNOWN for part in parts):
            return None
        reading = QueryReads()
        for table, columns in _columns_read(analysis).items():
            if nodes := self._relations.find(names[table]):
                reading.add(nodes, columns)
            if not nodes or names[table] in self._views:
                reading.others.add(names[table])
        return reading


def _columns_read(analysis: QueryAnalysis) -> dict[str, Columns]:
    found = {use.table: set(use.named) for use in analysis.tables}
    for part in (analysis.rows, *(column.derivation for column in analysis.columns)):
        for table, column, _ in part.inputs:
            found[table].add(column)
    return {
        use.table: EVERY_COLUMN if use.list_uses else frozenset(found[use.table])
        for use in analysis.tables
    }


def _parts(text: str) -> TableName:
    # BigQuery puts a whole name between one pair of backticks.
    return name_parts(text.replace("`", ""))
