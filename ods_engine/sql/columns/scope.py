"""What a name means at one place in a query.

This is the one resolver of column names. A name is looked for in the `from` items of its own
select, then among the select list's aliases where the dialect allows, then in each outer query.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from sqlglot import exp

from ods_engine.sql.columns.context import Context
from ods_engine.sql.columns.model import Certainty, ListUse, TableColumn
from ods_engine.sql.columns.values import (
    UNKNOWN,
    Blend,
    Field,
    QueryRelation,
    Value,
    either,
    member_of,
    relabelled,
    struct_of,
)

NO_ROWS = QueryRelation([], Value())


class FromItem(NamedTuple):
    """An item of a `from` clause."""

    #: Its alias, or the parts of its table's name.
    names: tuple[str, ...]
    relation: QueryRelation


class Aliases(Enum):
    """Whether a clause sees the aliases of the select list."""

    HIDDEN = auto()
    #: Only where no column has the name.
    AFTER_COLUMNS = auto()
    #: Dialects disagree on which wins, so both count.
    BESIDE_COLUMNS = auto()


@dataclass
class Effects:
    """What the expressions of one `select` do to its rows, besides giving values."""

    aggregates: int = 0
    #: Columns read outside any aggregate.
    ungrouped: list[Value] = field(default_factory=list)
    #: Calls that may return several rows.
    generators: list[Value] = field(default_factory=list)
    #: Calls that may be aggregates, for all we know.
    unknown_calls: set[str] = field(default_factory=set)
    inside_aggregate: bool = False


@dataclass
class Scope:
    """The CTEs, tables, aliases and outer queries that one clause can see."""

    context: Context
    ctes: Mapping[str, QueryRelation | None] = field(default_factory=dict)
    outer: "Scope | None" = None
    sources: Sequence[FromItem] = ()
    #: The sources joined: what a bare star or name sees.
    joined: QueryRelation = NO_ROWS
    aliases: dict[str, list[Value]] = field(default_factory=dict)
    alias_rule: Aliases = Aliases.HIDDEN
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    effects: Effects = field(default_factory=Effects)
    #: While a `columns(...)` is being expanded, the column that it stands for.
    picked: Value | None = None

    def nested(self) -> "Scope":
        """The scope that a subquery here starts from."""
        return Scope(self.context, self.ctes, outer=self)

    def over(self, sources: Sequence[FromItem], joined: QueryRelation) -> "Scope":
        """The same place, with other tables in sight."""
        return Scope(**vars(self) | {"sources": sources, "joined": joined})

    def source(self, names: Sequence[str]) -> list[QueryRelation]:
        """Lists the `from` items of this select that go by a name, which may be qualified."""
        wanted = tuple(names)
        return [source.relation for source in self.sources if source.names[-len(names) :] == wanted]

    def sees(self, names: Sequence[str]) -> bool:
        """Whether that is a table's name, here or further out."""
        return bool(self.source(names)) or (self.outer is not None and self.outer.sees(names))

    def resolve(self, parts: Sequence[str]) -> Value:
        """`a.b.c` as a column, perhaps with a table before it and struct fields after it."""
        if (value := self.find(parts)) is not None:
            return value
        # Either our column lists are out of date or the query is broken.
        scope: Scope | None = self
        while scope is not None:
            qualified = scope.source(parts[:-1]) if len(parts) > 1 else []
            name = parts[-1] if qualified else parts[0]
            for relation in qualified or [scope.joined]:
                self.context.named.update(TableColumn(table, name) for table in relation.stars)
            scope = None if qualified else scope.outer
        self.context.note(self.context.miss(parts))
        return UNKNOWN

    def find(self, parts: Sequence[str], guess: bool = True) -> Value | None:
        """Gives what a dotted name means here or in an outer query, or None.

        With `guess`, the name may also belong to a table whose columns are unknown. While joins are
        being found, such a guess hides the aliases and the outer queries.
        """
        found: list[Value] = []
        scope: Scope | None = self
        depth = 0
        while scope is not None:
            here, is_certain = scope._find_here(parts, guess)
            if here and depth:
                if self.effects.inside_aggregate:
                    # An aggregate over an outer query's columns can belong to that query.
                    scope.effects.unknown_calls.add("an aggregate in a subquery")
                # One step out of a lateral subquery is not one step out of a plain one.
                here = [relabelled(value, f"^{depth}@{scope._level()}/") for value in here]
            if not scope.effects.inside_aggregate:
                scope.effects.ungrouped += here
            found += here
            if is_certain or (here and self.context.on_select):
                break
            scope, depth = scope.outer, depth + 1
        return either(found) if found else None

    def _level(self) -> int:
        return 0 if self.outer is None else self.outer._level() + 1

    def _find_here(self, parts: Sequence[str], guess: bool) -> tuple[list[Value], bool]:
        """The values that the name can mean here, and whether outer scopes are ruled out."""
        context = self.context
        for count in range(len(parts) - 1, 0, -1):
            for relation in self.source(parts[:count]):
                fields = context.look_up(relation, parts[count])
                if not fields and guess and relation.rest is not None:
                    fields = [context.guess(relation.rest, parts[count])]
                if fields:
                    return _members(fields, parts[count + 1 :]), True
                if context.rules.name == "postgres" and guess:
                    # `t.count` is `count(t)` when `t` has no such column.
                    self.effects.unknown_calls.add(parts[count])
                    self.whole_row(relation)
                    return [], True

        name, path = parts[0], parts[1:]
        fields = context.look_up(self.joined, name)
        is_certain = bool(fields)
        if not fields and guess and self.joined.rest is not None and not self._qualifies(parts):
            fields = [context.guess(self.joined.rest, name)]
        found = _members(fields, path)
        if found and context.on_select:
            return found, is_certain
        if self.alias_rule is Aliases.BESIDE_COLUMNS or (
            self.alias_rule is Aliases.AFTER_COLUMNS and not is_certain
        ):
            known = {value.digest for value in found}
            values = context.look_up_alias(self.aliases, name)
            aliased = _members([Field(name, value) for value in values], path)
            found += [value for value in aliased if value.digest not in known]
        # In BigQuery a table's name wins over a column's.
        if (
            not path
            and context.rules.row_values
            and (not is_certain or context.rules.name == "bigquery")
        ):
            found += [self.whole_row(relation) for relation in self.source([name])]
        return found, is_certain

    def _qualifies(self, parts: Sequence[str]) -> bool:
        """Whether the name starts with a table's, here or further out."""
        return any(self.sees(parts[:count]) for count in range(1, len(parts)))

    def whole_row(self, relation: QueryRelation, with_names: bool = True) -> Value:
        """Gives a relation's row as one value, and records that every column of it counts."""
        self.context.names_are_data |= with_names
        self.context.use_list(relation.stars, ListUse.WHOLE_ROW)
        self.context.spend(len(relation.fields))
        row = struct_of([(field.name, field.value) for field in relation.visible])
        if relation.rest is None:
            return row
        return Blend().add(row).at_best(Certainty.UNKNOWN).value()


def _members(fields: Sequence[Field], path: Sequence[str]) -> list[Value]:
    values = [field.value for field in fields]
    for name in path:
        values = [member_of(value, name) for value in values]
    return values
