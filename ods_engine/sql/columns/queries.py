"""Evaluates a query. Each CTE is evaluated once, however often it is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from sqlglot import exp

from ods_engine.sql.columns.expressions import evaluate
from ods_engine.sql.columns.model import UNNAMED, Certainty, Kind, ListUse
from ods_engine.sql.columns.scope import Aliases, Effects, Scope
from ods_engine.sql.columns.select_list import SelectList
from ods_engine.sql.columns.sources import FromClause, refuse_clauses, renamed, sampled
from ods_engine.sql.columns.table_functions import values_rows
from ods_engine.sql.columns.understood import refuse_unknown_clauses
from ods_engine.sql.columns.values import (
    UNKNOWN,
    UNKNOWN_RELATION,
    Blend,
    Field,
    QueryRelation,
    UnsupportedSqlError,
    Value,
    digest_of,
    either_field,
    inferred,
    relabelled,
    struct_of,
    unknown_field,
)

_OF_FROM_ITEMS = ("joins", "laterals", "pivots")
_SORTS = ("order", "sort", "cluster", "distribute")
_KEY_LISTS = (exp.Order, exp.Cluster, exp.Tuple, exp.Cube, exp.Rollup, exp.GroupingSets, exp.Group)


def evaluate_query(node: exp.Expr, scope: Scope) -> QueryRelation:
    """Gives a query's result. `scope` has the CTEs and the outer queries that it can see."""
    try:
        return _query(node, scope)
    except UnsupportedSqlError:
        if not scope.context.on_select:
            raise
        # One part that can't be followed need not hide the joins of the others.
        scope.context.spend(0)
        return UNKNOWN_RELATION


def _query(node: exp.Expr, scope: Scope) -> QueryRelation:
    if not isinstance(node, exp.Select | exp.SetOperation | exp.Subquery | exp.Values):
        raise UnsupportedSqlError(f"it has a `{node.key}` where a select is expected")
    refuse_unknown_clauses(node)
    if isinstance(node, exp.Values):
        return renamed(values_rows(node, scope), node.args.get("alias"), scope.context)
    scope = Scope(scope.context, _with_ctes(node, scope), scope.outer)
    if isinstance(node, exp.Select):
        return _select(node, scope)
    refuse_clauses(node, _OF_FROM_ITEMS)
    if isinstance(node, exp.SetOperation):
        relation = _set_operations(node, scope)
    else:
        relation = evaluate_query(node.this, scope)
    rows = Blend().add(relation.rows)
    _sort_and_limit(node, relation, replace(scope, joined=relation), rows)
    return sampled(relation.with_rows(rows.value()), node, scope)


def _with_ctes(node: exp.Expr, scope: Scope) -> dict[str, QueryRelation | None]:
    context, ctes = scope.context, dict(scope.ctes)
    clause = node.args.get("with_")
    if clause is None:
        return ctes
    refuse_unknown_clauses(clause)
    names = [context.name(cte.args["alias"].this) for cte in clause.expressions]
    if clause.recursive:
        ctes.update(dict.fromkeys(names))
    for name, cte in zip(names, clause.expressions, strict=True):
        refuse_unknown_clauses(cte)
        inner = Scope(context, ctes, scope.outer)
        # Snowflake doesn't ask for the word `recursive`.
        may_recurse = clause.recursive or context.rules.name == "snowflake"
        if name in context.boundaries:
            ctes.pop(name, None)
        elif may_recurse and _reads_itself(cte, name, inner):
            ctes[name] = _recursive(cte, name, inner)
        else:
            ctes[name] = renamed(evaluate_query(cte.this, inner), cte.args["alias"], context)
    return ctes


def _reads_itself(cte: exp.CTE, name: str, scope: Scope) -> bool:
    return isinstance(cte.this.unnest(), exp.SetOperation) and any(
        isinstance(table.this, exp.Identifier)
        and not table.db
        and scope.context.name(table.this) == name
        for table in cte.this.find_all(exp.Table)
    )


def _recursive(cte: exp.CTE, name: str, scope: Scope) -> QueryRelation:
    """Feeds the result back in until no column gains an input."""
    context, alias = scope.context, cte.args["alias"]
    anchor = union = cte.this.unnest()
    while isinstance(anchor, exp.SetOperation):
        anchor = anchor.this.unnest()
    current = renamed(
        evaluate_query(anchor, replace(scope, ctes=_with_ctes(union, scope))), alias, context
    ).with_copies(lambda _: None)
    if current.rest is not None:
        raise UnsupportedSqlError("it recurses over a table whose columns are unknown")

    def facts(relation: QueryRelation) -> list[object]:
        values = [relation.rows, *(field.value for field in relation.fields)]
        return [(value.inputs, value.certainty, value.volatile) for value in values]

    while True:
        inner = replace(scope, ctes={**scope.ctes, name: current})
        following = renamed(evaluate_query(cte.this, inner), alias, context)
        if facts(following) == facts(current):
            break
        current = following
    # After enough rounds, any column's logic can reach any other.
    whole = digest_of([following.rows.digest, *(field.value.digest for field in following.fields)])
    # Two columns that agree in the rounds seen here can still part later.
    fields = [
        field._replace(value=relabelled(field.value, f"r{place}/"))
        for place, field in enumerate(following.fields)
    ]
    return following.with_fields(fields).with_rows(following.rows._replace(digest=whole))


def _select(node: exp.Select, scope: Scope) -> QueryRelation:
    context = scope.context
    clause = FromClause(scope)
    sources, joined = clause.read(node)
    scope = replace(
        scope,
        sources=sources,
        joined=joined,
        alias_rule=Aliases.AFTER_COLUMNS if context.rules.lateral_aliases else Aliases.HIDDEN,
        windows={context.name(window.this): window for window in node.args.get("windows") or ()},
        effects=Effects(),
    )
    if context.on_select:
        context.on_select(node, scope, clause)
    select_list = SelectList(node, scope)
    output, effects = select_list.relation, scope.effects
    generators = list(effects.generators)
    if any(value.certainty is Certainty.INFERRED for value in generators) and effects.unknown_calls:
        calls = ", ".join(sorted(effects.unknown_calls))
        context.note(f"it calls a function that may return several rows: {calls}")

    rows = Blend("select", node.args.get("kind") or "", context.wording.of_select(node))
    rows.add(joined.rows)
    rows.add_all(generators, Kind.JOIN)
    for condition, seen in clause.conditions:
        rows.add(evaluate(condition, scope.over(*seen)), Kind.JOIN)
    if where := node.args.get("where"):
        rows.mark("where").add(evaluate(where.this, scope), Kind.FILTER)

    late = replace(scope, alias_rule=Aliases.BESIDE_COLUMNS)
    if group := node.args.get("group"):
        rows.mark("group")
        if group.args.get("all"):
            rows.add_all(select_list.keys, Kind.GROUP_BY).add(_list_of(output, scope))
        _add_keys(group, output, late, rows, Kind.GROUP_BY)
        if context.on_select:
            output = output.with_copies(lambda copy: copy._replace(is_regrouped=True))
    for key in ("having", "qualify"):
        if test := node.args.get(key):
            rows.mark(key).add(evaluate(test.this, late), Kind.FILTER)
    if distinct := node.args.get("distinct"):
        if keys := distinct.args.get("on"):
            _add_keys(keys, output, late, rows.mark("distinct on"), Kind.GROUP_BY)
        else:
            _add_whole_rows(output, scope, rows.mark("distinct"), Kind.GROUP_BY)
    _sort_and_limit(node, output, late, rows)
    if not group or group.args.get("all"):
        # One aggregate is enough to turn all the rows into one.
        rows.mark(str(effects.aggregates > 0), *sorted(effects.unknown_calls))
    rows.add_all(effects.generators[len(generators) :], Kind.JOIN)
    return sampled(_as_result(node, output.with_rows(rows.value()), scope), node, scope)


def _as_result(node: exp.Select, output: QueryRelation, scope: Scope) -> QueryRelation:
    kind = node.args.get("kind")
    if kind == "STRUCT":
        # As a subquery's value it is one struct; as a table, its fields are the columns.
        return output
    if kind and len(output.fields) == 1 and output.fields[0].value.members:
        members = output.fields[0].value.members
        return QueryRelation([Field(*member) for member in members], output.rows)
    if kind:
        row = struct_of([(field.name, field.value) for field in output.fields])
        return QueryRelation([], output.rows, rest=lambda name: Field(name, inferred(row)))
    if scope.context.rules.name == "duckdb" and not isinstance(node.parent, exp.SetOperation):
        return _numbered_duplicates(output, scope)
    return output


def _numbered_duplicates(relation: QueryRelation, scope: Scope) -> QueryRelation:
    """DuckDB calls a second `id` `id_1`."""
    if relation.rest is not None:
        return _maybe_numbered(relation, relation.rest)
    taken: dict[str, int] = {}
    fields = []
    for field in relation.fields:
        name = field.name
        if name in taken:
            # Its number follows from which columns come before it.
            scope.context.use_list(relation.stars, ListUse.POSITION)
        while name in taken:
            taken[field.name] += 1
            name = f"{field.name}_{taken[field.name]}"
        taken[name] = 0
        fields.append(field if name == field.name else field._replace(name=name))
    return relation.with_fields(fields)


def _maybe_numbered(relation: QueryRelation, rest: Callable[[str], Field]) -> QueryRelation:
    """Any of the unknown columns could be the first `id`, or the second."""

    @cache
    def any_named(name: str) -> Field:
        stem, _, number = name.rpartition("_")
        twins = [*relation.named(name), *([any_named(stem)] if stem and number.isdigit() else [])]
        field = either_field(name, [rest(name), *twins])
        own = either_field(name, relation.named(name) or [rest(name)])
        return Field(name, field.value._replace(copy_of=own.value.copy_of), own.origins)

    fields = [any_named(field.name) for field in relation.fields]
    return QueryRelation(fields, relation.rows, relation.stars, any_named)


def _list_of(relation: QueryRelation, scope: Scope, use: ListUse = ListUse.WHOLE_ROW) -> Value:
    """Records that the result depends on which columns `relation` has."""
    scope.context.use_list(relation.stars, use)
    return Value() if relation.rest is None else UNKNOWN


def _add_whole_rows(relation: QueryRelation, scope: Scope, rows: Blend, kind: Kind) -> None:
    rows.add(_list_of(relation, scope)).add_all((field.value for field in relation.fields), kind)


def _sort_and_limit(node: exp.Expr, output: QueryRelation, scope: Scope, rows: Blend) -> None:
    # Order counts even without a limit: a reader's `first()` or `list()` can see it.
    for key in _SORTS:
        if keys := node.args.get(key):
            _add_keys(keys, output, scope, rows.mark(key), Kind.SORT)
    for key in ("limit", "offset"):
        if limit := node.args.get(key):
            rows.mark(key).add(evaluate(limit, scope), Kind.FILTER)


def _add_keys(node: exp.Expr, output: QueryRelation, scope: Scope, rows: Blend, kind: Kind) -> None:
    """Keys of `group by`, `order by` or `distinct on`, which can point into the select list."""
    if isinstance(node, (*_KEY_LISTS, exp.Ordered, exp.Paren, exp.Collate)):
        rows.mark(node.key, *(f"{k}={v}" for k, v in node.args.items() if isinstance(v, bool)))
        for child in node.iter_expressions():
            if isinstance(node, exp.Collate) and child is node.expression:
                rows.mark(child.sql())
            else:
                _add_keys(child, output, scope, rows, kind)
        rows.mark(")")
    elif isinstance(node, exp.Var | exp.Star) and node.name.upper() in ("ALL", "*"):
        _add_whole_rows(output, scope, rows, kind)
    elif isinstance(node, exp.PositionalColumn) or (isinstance(node, exp.Literal) and node.is_int):
        place = int(node.name) - 1
        if not 0 <= place < len(output.fields) and output.rest is None:
            raise UnsupportedSqlError("it sorts or groups by a position that it doesn't have")
        rows.add(_list_of(output, scope, ListUse.POSITION))
        rows.add_all((field.value for field in output.fields[place : place + 1]), kind)
        if isinstance(node, exp.PositionalColumn):
            rows.add(evaluate(node, scope), kind)
    elif kind is Kind.SORT and (fields := _output_named(node, output, scope)):
        rows.add_all((field.value for field in fields), kind)
    elif _is_word_all(node) and scope.find([scope.context.name(node)], guess=False) is None:
        _add_whole_rows(output, scope, rows, kind)
    else:
        rows.add(value := evaluate(node, scope), kind)
        is_bare_name = isinstance(node, exp.Column) and not node.table
        if is_bare_name and scope.context.rules.name == "postgres":
            # It may be the name that Postgres gives to an expression.
            rows.add_all((f.value for f in output.fields if f.name.startswith(UNNAMED)), kind)
        if kind is not Kind.SORT:
            outputs = (field.value for field in _output_named(node, output, scope))
            rows.add_all((each for each in outputs if each != value), kind)


def _is_word_all(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and not node.table and node.name.lower() == "all"


def _output_named(node: exp.Expr, output: QueryRelation, scope: Scope) -> Sequence[Field]:
    if not isinstance(node, exp.Column) or node.table or not isinstance(node.this, exp.Identifier):
        return ()
    return scope.context.look_up(output, scope.context.name(node))


def _set_operations(node: exp.SetOperation, scope: Scope) -> QueryRelation:
    # A long chain of unions leans left, so walk down it in a loop.
    chain = [node]
    while isinstance(left := chain[-1].this, exp.SetOperation) and not any(_modifiers(left)):
        chain.append(left)
    relation = evaluate_query(chain[-1].this, scope)
    for operation in reversed(chain):
        right = evaluate_query(operation.expression, scope)
        relation = _combined(operation, relation, right, scope)
    is_duckdb = scope.context.rules.name == "duckdb"
    return _numbered_duplicates(relation, scope) if is_duckdb else relation


def _modifiers(node: exp.SetOperation) -> Iterator[object]:
    own = ("this", "expression", "distinct", "by_name", "side", "kind", "on")
    return (value for key, value in node.args.items() if key not in own)


def _kept_names(
    node: exp.SetOperation, left: QueryRelation, right: QueryRelation, scope: Scope
) -> list[str]:
    """The columns of a set operation `by name`, which can be `left`, `inner` or `on` a list."""
    names = [*dict.fromkeys(field.name for field in (*left.fields, *right.fields))]
    side, kind = (str(node.args.get(key) or "").upper() for key in ("side", "kind"))
    listed = [scope.context.name(column) for column in node.args.get("on") or ()]
    if not listed and side in ("", "FULL") and kind in ("", "OUTER"):
        return names
    if left.rest is not None or right.rest is not None:
        raise UnsupportedSqlError(f"its {node.key} keeps only some columns, and some are unknown")
    scope.context.use_list(left.stars | right.stars, ListUse.STAR)
    if listed:
        for name in listed:
            scope.context.require(left if left.named(name) else right, name)
            scope.context.look_up(right, name)
        return listed
    if (side, kind) not in (("LEFT", ""), ("LEFT", "OUTER"), ("", "INNER")):
        raise UnsupportedSqlError(f"its {node.key} has a mode that ODS doesn't know")
    return [name for name in names if left.named(name) and (side or right.named(name))]


def _combined(
    node: exp.SetOperation, left: QueryRelation, right: QueryRelation, scope: Scope
) -> QueryRelation:
    scope.context.spend(len(left.fields) + len(right.fields))
    is_open = left.rest is not None or right.rest is not None
    stars = left.stars | right.stars
    rest: Callable[[str], Field] | None = None
    if node.args.get("by_name"):
        names = _kept_names(node, left, right, scope)
        pairs = [(name, left.candidates(name), right.candidates(name)) for name in names]
        if is_open:
            rest = cache(lambda n: either_field(n, left.candidates(n) + right.candidates(n)))
    elif is_open:
        scope.context.note("it lines up columns by position, and some of them are unknown")
        pairs = [(field.name, [unknown_field(field.name)], []) for field in left.fields]
        rest = unknown_field if left.rest is not None else None
    elif len(left.fields) == len(right.fields):
        pairs = [(a.name, [a], [b]) for a, b in zip(left.fields, right.fields, strict=True)]
    else:
        raise UnsupportedSqlError(f"the sides of its {node.key} differ in their number of columns")
    if not node.args.get("by_name"):
        scope.context.use_list(stars, ListUse.POSITION)

    fields, compared = [], []
    for name, ours, theirs in pairs:
        both = Blend(str(len(ours))).add_all(field.value for field in ours + theirs).value()
        origins = frozenset(origin for field in ours + theirs for origin in field.origins)
        if isinstance(node, exp.Intersect) and len(ours) == 1:
            both = both._replace(copy_of=ours[0].value.copy_of)
        is_subtracted = isinstance(node, exp.Except) and ours
        value = either_field(name, ours).value if is_subtracted else both
        fields.append(Field(name, value, origins))
        compared.append(Field(name, both))
    rows = Blend(node.key, str(node.args.get("distinct"))).add(left.rows).add(right.rows)
    if node.args.get("distinct") or not isinstance(node, exp.Union):
        kind = Kind.GROUP_BY if isinstance(node, exp.Union) else Kind.FILTER
        _add_whole_rows(QueryRelation(compared, Value(), stars, rest), scope, rows, kind)
    return QueryRelation(fields, rows.value(), stars, rest)
