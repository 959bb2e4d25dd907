"""Evaluates a select list: expands its stars and names its columns."""

import re

from sqlglot import exp

from ods_engine.sql.columns import functions
from ods_engine.sql.columns.expressions import evaluate, star_relation
from ods_engine.sql.columns.model import UNNAMED, Kind, ListUse
from ods_engine.sql.columns.patterns import name_for, name_pattern
from ods_engine.sql.columns.scope import Scope
from ods_engine.sql.columns.sources import any_rest
from ods_engine.sql.columns.understood import refuse_unknown_clauses
from ods_engine.sql.columns.values import (
    Field,
    QueryRelation,
    UnsupportedSqlError,
    Value,
    any_member,
    element_of,
    inferred,
    member_of,
    relabelled,
)
from ods_engine.sql.function_names import function_name


class SelectList:
    """The columns that one `select` gives, as `relation`."""

    def __init__(self, select: exp.Select, scope: Scope) -> None:
        self._scope = scope
        self._context = scope.context
        self._fields: list[Field] = []
        self._expanded: list[QueryRelation] = []
        #: What `group by all` groups by.
        self.keys: list[Value] = []
        for item in select.expressions:
            self._add(item)
        excluded = {self._context.name(name) for name in select.args.get("exclude") or ()}
        self.relation = QueryRelation(
            [field for field in self._fields if field.name not in excluded],
            Value(),
            frozenset(table for relation in self._expanded for table in relation.stars),
            any_rest(self._expanded),
        )
        for name in excluded:
            self._context.require(self.relation.with_fields(self._fields), name)
        self._context.spend(len(self._fields))

    def _add(self, item: exp.Expr) -> None:
        star = item.expression if isinstance(item, exp.Dot) else item
        star = star.this if isinstance(star, exp.Column) else star
        if isinstance(star, exp.Star):
            expanded = self._context.expand(item, self._expand(item, star))
            self._expanded.append(expanded)
            self._fields += expanded.fields
            self.keys += (field.value for field in expanded.fields)
            return
        patterns = _own_patterns(item) if self._context.wording.may_call_columns else []
        if any(not columns.args.get("unpack") for columns in patterns):
            self._add_matches(item, patterns)
            return
        value = self._entry(item.this if isinstance(item, exp.Aliases) else item, item)
        if isinstance(item, exp.Aliases):
            self._add_aliases(item, value)
        elif self._may_give_several_columns(item):
            self._add_generated(item, value)
        else:
            name = self._name(item) or f"{UNNAMED}{len(self._fields)}"
            self._fields.append(Field(name, value))
            if isinstance(item, exp.Alias):
                self._scope.aliases.setdefault(name, []).append(value)

    def _entry(self, expression: exp.Expr, item: exp.Expr) -> Value:
        """Evaluates one entry, and notes what it does to the rows."""
        effects = self._scope.effects
        aggregates, effects.ungrouped = effects.aggregates, []
        generators = len(effects.generators)
        value = self._worded(self._value(expression), item)
        if len(effects.generators) > generators:
            effects.generators.append(self._worded(Value(), item))
        self.keys += [value] if effects.aggregates == aggregates else effects.ungrouped
        return value

    def _add_aliases(self, item: exp.Aliases, value: Value) -> None:
        value = inferred(value) if item.this.is_star else value
        members = self._inlined(item.this, item)
        if len(members) != len(item.expressions):
            members = [Field("", member_of(value, str(n))) for n in range(len(item.expressions))]
        for alias, member in zip(item.expressions, members, strict=True):
            self._fields.append(Field(self._context.name(alias), member.value))

    def _add_generated(self, item: exp.Expr, value: Value) -> None:
        if members := self._inlined(item, item):
            self._fields += members
            return
        self._context.note("a function in its select list may give several columns")
        self._expanded.append(QueryRelation([], Value(), rest=any_member(value)))

    def _inlined(self, call: exp.Expr, item: exp.Expr) -> list[Field]:
        """The columns of `inline(array)`, if the fields of the array's structs are known."""
        if not isinstance(call, exp.Inline):
            return []
        members = element_of(evaluate(call.this, self._scope)).members or ()
        return [Field(name, self._worded(value, item)) for name, value in members]

    def _add_matches(self, item: exp.Expr, patterns: list[exp.Columns]) -> None:
        """Repeats an entry for each column that its `columns(...)` picks."""
        scope, argument = self._scope, patterns[0].this
        is_plain = self._context.rules.name == "duckdb" and scope.joined.rest is None
        if not is_plain or any(each != patterns[0] for each in patterns):
            raise UnsupportedSqlError("it picks columns by a pattern")
        star = argument.this if isinstance(argument, exp.Column) else argument
        if isinstance(star, exp.Star):
            relation, pattern = self._expand(argument, star), re.compile("")
        else:
            relation, pattern = scope.joined, name_pattern(argument)
            self._context.use_list(relation.stars, ListUse.PATTERN)
        matches = [(f, match) for f in relation.visible if (match := pattern.search(f.name))]
        if not matches or relation.rest is not None or self._may_give_several_columns(item):
            raise UnsupportedSqlError("it picks columns by a pattern that matches no known one")
        self._context.use_list(relation.stars, ListUse.STAR)
        self._expanded.append(relation)
        alias = self._name(item) if isinstance(item, exp.Alias) else None
        for field, match in matches:
            scope.picked = field.value
            name = name_for(alias, match) if alias else field.name
            self._fields.append(Field(name, self._entry(item, item), field.origins))
        scope.picked = None

    def _worded(self, value: Value, item: exp.Expr) -> Value:
        label = self._context.wording.of_item(item)
        return relabelled(value, label) if label else value

    def _value(self, item: exp.Expr) -> Value:
        inner, joined = item.unalias(), self._scope.joined
        if isinstance(inner, exp.PositionalColumn) and len(self._scope.sources) == 1:
            self._context.use_list(joined.stars, ListUse.POSITION)
            place = int(inner.name) - 1
            if joined.rest is None and 0 <= place < len(joined.fields):
                return joined.fields[place].value
        return evaluate(item, self._scope)

    def _may_give_several_columns(self, item: exp.Expr) -> bool:
        call, dialect = item.unalias(), self._context.rules.name
        if not functions.is_generator(call, dialect) or dialect == "postgres":
            return False
        if dialect != "duckdb" or not isinstance(call, exp.Explode):
            return not isinstance(item, exp.Alias)
        # DuckDB's unnest turns a struct into columns, whatever its alias.
        has_options = len(list(call.iter_expressions())) > 1
        return has_options or bool(evaluate(call.this, self._scope).members)

    def _name(self, item: exp.Expr) -> str | None:
        if isinstance(item, exp.Alias):
            return self._context.name(item.args["alias"])
        dialect = self._context.rules.name
        keeps_name = (exp.Paren, exp.Cast) if dialect in ("postgres", "redshift") else (exp.Paren,)
        while isinstance(item, keeps_name):
            item = item.this
        if isinstance(item, exp.Dot) and isinstance(item.expression, exp.Identifier):
            item = item.expression
        if isinstance(item, exp.Column | exp.Identifier):
            return self._context.name(item)
        return self._call_name(item) if dialect == "postgres" else None

    def _call_name(self, item: exp.Expr) -> str | None:
        while isinstance(item, exp.Window | exp.Filter | exp.WithinGroup):
            item = item.this
        if isinstance(item, exp.Anonymous):
            return function_name(item)
        name = self._context.wording.called_name(item) if isinstance(item, exp.Func) else None
        return name.lower() if name and name.isidentifier() and name.lower() != "trim" else None

    def _expand(self, item: exp.Expr, star: exp.Star) -> QueryRelation:
        refuse_unknown_clauses(star)
        relation = star_relation(item, self._scope) or self._struct_columns(item)
        fields = relation.visible
        for column in star.args.get("except_") or ():
            dropped = self._starred(relation, column)
            fields = [field for field in fields if not any(field is other for other in dropped)]
        for alias in star.args.get("replace") or ():
            name = self._context.name(alias.args["alias"])
            new = Field(name, self._worded(evaluate(alias.this, self._scope), alias))
            fields = self._swap(fields, self._context.require(relation, name), new, relation)
        for alias in star.args.get("rename") or ():
            old = self._starred(relation, alias.this)
            old = [field for field in fields if field.name == old[0].name] or old
            new = Field(self._context.name(alias.args["alias"]), old[0].value)
            self._scope.aliases.setdefault(new.name, []).append(new.value)
            fields = self._swap(fields, old, new, relation)
        return relation.with_fields(fields)

    def _swap(
        self, fields: list[Field], old: list[Field], new: Field, relation: QueryRelation
    ) -> list[Field]:
        if len(old) > 1:
            raise UnsupportedSqlError(f"its star replaces or renames `{old[0].name}` twice")
        if not relation.named(old[0].name):
            return [*fields, new]
        return [new if field is old[0] else field for field in fields]

    def _starred(self, relation: QueryRelation, column: exp.Expr) -> list[Field]:
        """The star's own fields that a name in `exclude` or `rename` means."""
        name = self._context.name(column)
        fields = self._context.require(relation, name)
        if isinstance(column, exp.Column) and column.table:
            owners = self._scope.source([self._context.name(part) for part in column.parts[:-1]])
            own = [field for owner in owners for field in owner.named(name)]
            fields = [field for field in fields if any(field is other for other in own)]
        if not fields:
            raise UnsupportedSqlError(f"its star leaves out a part of `{name}`")
        return fields

    def _struct_columns(self, item: exp.Expr) -> QueryRelation:
        if isinstance(item, exp.Column):
            struct = self._scope.resolve([self._context.name(part) for part in item.parts[:-1]])
        else:
            struct = evaluate(item.this, self._scope)
        if not struct.members:
            self._context.note("it expands a struct whose fields are unknown")
            return QueryRelation([], Value(), rest=any_member(struct, Kind.TRANSFORMATION))
        return QueryRelation([Field(*member) for member in struct.members], Value())


def _own_patterns(item: exp.Expr) -> list[exp.Columns]:
    """Each `columns(...)` of a select-list entry, but not of its subqueries."""
    if isinstance(item.unalias(), exp.Column):
        return []
    nodes = item.walk(prune=lambda node: isinstance(node, exp.Query))
    return [node for node in nodes if isinstance(node, exp.Columns)]
