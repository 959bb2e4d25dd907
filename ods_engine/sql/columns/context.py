"""What one analysis knows and has found so far."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count
from typing import TYPE_CHECKING

from sqlglot import exp

from ods_engine.sql.columns.dialects import Rules
from ods_engine.sql.columns.dropped_tokens import DroppedToken
from ods_engine.sql.columns.model import (
    Certainty,
    Input,
    Kind,
    ListUse,
    TableColumn,
    TableColumns,
    TableId,
    TableLookup,
)
from ods_engine.sql.columns.values import (
    CopiedColumn,
    Field,
    QueryRelation,
    UnsupportedSqlError,
    Value,
    derived,
)
from ods_engine.sql.columns.verbatim_text import VerbatimText
from ods_engine.sql.names import TableName
from ods_engine.sql.parsing import UnreadableSqlError, parse

if TYPE_CHECKING:
    from ods_engine.sql.columns.scope import Scope
    from ods_engine.sql.columns.sources import FromClause

#: Ends the note on a name that means nothing where it stands.
NOT_A_COLUMN = "which is not a known column"
#: Stars over self-joins double the columns at each step, and nested recursion multiplies passes.
MAX_WORK = 1_000_000
_MAX_TYPE_CHARS = 20_000


class Context:
    """The state of one analysis: the tables that it has met, and what it has recorded."""

    def __init__(
        self,
        rules: Rules,
        find_table: TableLookup,
        boundaries: Collection[str],
        dropped: dict[int, list[DroppedToken]],
        wording: VerbatimText,
        evaluate_query: Callable[[exp.Expr, "Scope"], QueryRelation],
        casts_copy: bool = False,
    ) -> None:
        self.rules = rules
        self.boundaries = boundaries
        self.casts_copy = casts_copy
        self.dropped = dropped
        self.wording = wording
        #: Column names can end up in values, as the keys of a row or the labels of an unpivot.
        self.names_are_data = False
        #: Passed in because queries and expressions hold each other.
        self.evaluate_query = evaluate_query
        self.tables: dict[TableId, QueryRelation] = {}
        self.named: set[TableColumn] = set()
        self.looked_up: defaultdict[TableId, set[str]] = defaultdict(set)
        self.list_uses: defaultdict[TableId, set[ListUse]] = defaultdict(set)
        self.notes: dict[str, None] = {}
        #: The offsets of the calls in `dropped` that an expression has accounted for.
        self.claimed: set[int] = set()
        #: Set to find joins. It gets each `select`, and values then say what they are copies of.
        self.on_select: Callable[[exp.Select, Scope, FromClause], None] | None = None
        self.readings = count()
        self._find_table = find_table
        self._work = 0

    def name(self, node: exp.Expr) -> str:
        """Gives an identifier's name as the warehouse compares it."""
        while isinstance(node, exp.Column | exp.ColumnDef):
            node = node.this
        if not isinstance(node, exp.Identifier):
            raise UnsupportedSqlError("it has an expression where a name is expected")
        return self.rules.fold(node.this, bool(node.args.get("quoted")))

    def note(self, message: str) -> None:
        """Records one reason why the answer is not exact."""
        self.notes[message] = None

    def spend(self, work: int) -> None:
        """Counts work, and gives up on the query once it is past `MAX_WORK`."""
        self._work += work
        if self._work > MAX_WORK:
            raise UnsupportedSqlError(f"it expands to more than {MAX_WORK:,} column references")

    def use_list(self, tables: Iterable[TableId], use: ListUse) -> None:
        """Records that the query depends on which columns these tables have."""
        for table in tables:
            self.list_uses[table].add(use)

    def look_up(self, relation: QueryRelation, name: str) -> list[Field]:
        """The known fields of that name. Records that the query spells it."""
        for table in relation.stars:
            self.looked_up[table].add(name)
        fields = relation.named(name)
        for field in fields:
            self.named |= field.origins
        return fields

    def require(self, relation: QueryRelation, name: str) -> list[Field]:
        """The fields of a name that the query can't do without."""
        if fields := self.look_up(relation, name):
            return fields
        if relation.rest is not None:
            return [self.guess(relation.rest, name)]
        self.named.update(TableColumn(table, name) for table in relation.stars)
        raise UnsupportedSqlError(self.miss([name]))

    def miss(self, parts: Sequence[str]) -> str:
        """Words the fact that a dotted name means nothing where it stands."""
        return f"it names `{'.'.join(parts)}`, {NOT_A_COLUMN}"

    def look_up_alias(self, aliases: Mapping[str, list[Value]], name: str) -> Sequence[Value]:
        """The values that a select list has given that name so far."""
        return aliases.get(name, ())

    def expand(self, star: exp.Expr, relation: QueryRelation) -> QueryRelation:
        """Gives what a star in a select list stands for."""
        return relation

    def guess(self, rest: Callable[[str], Field], name: str) -> Field:
        """Takes a name for one of a relation's unknown columns, and records that it is spelled."""
        field = rest(name)
        self.named |= field.origins
        return field

    def table(self, name: TableName) -> QueryRelation:
        """Gives the relation of a real table, made once for each."""
        table, columns = self._find_table(name)
        if table not in self.tables:
            self.tables[table] = self._new_table(table, columns)
        return self.tables[table]

    def _new_table(self, table: TableId, columns: TableColumns | None) -> QueryRelation:
        label = repr(table)
        rows, stars = Value(digest=label), frozenset([table])

        def field(name: str, certainty: Certainty, type_name: str | None = None) -> Field:
            value = Value(frozenset([Input(table, name, Kind.IDENTITY)]), label + name, certainty)
            if type_name and (nested := _nested_type(type_name, self.rules.name)):
                value = self._shaped(value, nested)
            if self.on_select:
                value = value._replace(copy_of=CopiedColumn(table, name))
            return Field(name, value, frozenset([TableColumn(table, name)]))

        if not columns:
            self.note(f"the columns of `{table}` are unknown")
            return QueryRelation(
                [], rows, stars, cache(lambda name: field(name, Certainty.INFERRED))
            )
        fields = [field(name, Certainty.EXACT, kind) for name, kind in columns.items()]
        unlisted = (name for name in self.rules.pseudo_columns if name not in columns)
        fields += (field(name, Certainty.EXACT)._replace(hidden=True) for name in unlisted)
        return QueryRelation(fields, rows, stars)

    def _shaped(self, value: Value, data_type: exp.Expr | None) -> Value:
        if not isinstance(data_type, exp.DataType):
            return value
        parts = data_type.expressions
        if data_type.is_type("array") and parts:
            element = derived(value, "element", Kind.TRANSFORMATION)
            return value._replace(element=self._shaped(element, parts[0]))
        if not data_type.is_type("struct"):
            return value._replace(members=())
        members = []
        for part in parts:
            name = self.rules.fold(part.name, quoted=False)
            member = derived(value, f"member {name}", Kind.TRANSFORMATION)
            members.append((name, self._shaped(member, part.args.get("kind"))))
        is_named = members and all(isinstance(part, exp.ColumnDef) for part in parts)
        return value._replace(members=tuple(members)) if is_named else value


@lru_cache(maxsize=4096)
def _nested_type(text: str, dialect: str) -> exp.Expr | None:
    lowered = text.lower()
    is_nested = lowered.startswith(("struct", "row", "array")) or lowered.endswith("]")
    if not is_nested or len(text) > _MAX_TYPE_CHARS:
        return None
    try:
        casts = parse(f"cast(x as {text})", dialect)
    except UnreadableSqlError:
        return None
    return casts[0].args.get("to")
