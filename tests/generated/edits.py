"""The ways in which a history's code and data change.

An edit returns the changed model or group, or None where it doesn't apply.
"""

import re
from dataclasses import replace

from tests.generated.drawing import MATERIALIZATIONS
from tests.generated.queries import NOISE, SHAPES


def _with_query(model, **changes):
    return replace(model, query=replace(model.query, **changes))


def _with_columns(model, columns):
    return _with_query(model, columns=tuple(columns))


def _editable(model):
    return [n for n, (name, _) in enumerate(model.query.columns) if name not in ("id", NOISE)]


def _before(model, position):
    """The query as far as a position, since an alias can only be used after it."""
    return replace(model.query, columns=model.query.columns[:position])


def _insert(draw, group, model, value_at):
    query = model.query
    name = draw.unused_name(query.inner_outputs(group.columns()[query.parent]))
    columns = list(query.columns)
    position = draw.choice([len(columns), draw.randint(0 if query.star else 1, len(columns))])
    columns.insert(position, (name, value_at(position)))
    outer = (*query.outer, name) if "id" in query.outer and draw.chance(0.6) else query.outer
    return _with_query(model, columns=tuple(columns), outer=outer)


def _rewrite(draw, model, rewritten, spared=()):
    positions = [n for n in _editable(model) if model.query.columns[n][0] not in spared]
    if not positions:
        return None
    position, columns = draw.choice(positions), list(model.query.columns)
    columns[position : position + 1] = rewritten(position, *columns[position])
    return _with_columns(model, columns)


def _wrap(draw, model, sql, spared=()):
    return _rewrite(draw, model, lambda _, name, value: [(name, sql.format(value))], spared)


def _selected(group, model):
    """The names that readers have in their values. Others may still filter, join or group."""
    readers = [reader.query for reader in group.models if reader.query.parent == model.name]
    values = " ".join(sql.partition(" over ")[0] for query in readers for _, sql in query.columns)
    return re.findall(r"\w+", values)


def add_column(draw, group, model):
    return _insert(draw, group, model, lambda at: draw.value(group, _before(model, at)))


def add_row_making_column(draw, group, model):
    if model.query.shape not in ("plain", "constants", "join", "left_join", "union_all"):
        return None
    return _insert(draw, group, model, lambda _: "unnest(array[1, 2])")


def add_first_aggregate(draw, group, model):
    if model.query.shape != "constants":
        return None
    return _insert(draw, group, model, lambda _: "count(*)")


def change_expression(draw, group, model, spared=()):
    return _rewrite(
        draw, model, lambda at, name, _: [(name, draw.value(group, _before(model, at)))], spared
    )


def change_unselected_column(draw, group, model):
    return change_expression(draw, group, model, spared=_selected(group, model))


def shift_column(draw, group, model, spared=()):
    """Its values change, but not its type."""
    return _wrap(draw, model, "(({}) + 1) % 3", spared)


def shift_unselected_column(draw, group, model):
    return shift_column(draw, group, model, spared=_selected(group, model))


def rewrite_to_same_values(draw, group, model):
    return _wrap(draw, model, "({}) + 0")


def retype_column(draw, group, model):
    return _wrap(draw, model, "cast({} as bigint)")


def drop_column(draw, group, model):
    return _rewrite(draw, model, lambda *_: [])


def rename_column(draw, group, model):
    name = draw.unused_name(group.columns()[model.name] + list(dict(model.query.columns)))
    return _rewrite(draw, model, lambda _, __, value: [(name, value)])


def swap_columns(draw, group, model):
    """Two columns change places, or only their names do."""
    if len(positions := _editable(model)) < 2:
        return None
    first, second = draw.sample(positions, 2)
    columns = list(model.query.columns)
    (one, one_value), (two, two_value) = columns[first], columns[second]
    if draw.chance(0.5):
        one_value, two_value = two_value, one_value
    columns[first], columns[second] = (two, two_value), (one, one_value)
    return _with_columns(model, columns)


def change_filter(draw, group, model):
    is_removed = model.query.where and draw.chance(0.3)
    return _with_query(model, where="" if is_removed else draw.filter(group, model.query))


def change_shape(draw, group, model):
    def kind(name):
        shape = SHAPES[name]
        return shape.values, shape.joins, shape.takes_star, "group" in shape.sql, "(id" in shape.sql

    shapes = [name for name in draw.shapes(True) if kind(name) == kind(model.query.shape)]
    return _with_query(model, shape=draw.choice(shapes))


def change_parent(draw, group, model):
    known = group.columns()
    earlier = list(known)[: list(known).index(model.name)]
    fitting = [name for name in earlier if set(known[model.query.parent]) <= set(known[name])]
    return _with_query(model, parent=draw.choice(fitting))


def restyle(draw, group, model):
    style = model.query.style
    change = draw.choice(
        [
            {"comment": f"note {draw.randrange(100)}"},
            {"upper_case": not style.upper_case},
            {"one_line": not style.one_line},
            {"alias": draw.choice(["src", "x1", "d"])},
            {"cte": "base"},
        ]
    )
    return _with_query(model, style=replace(style, **change))


def describe(draw, group, model):
    return replace(model, **{draw.choice(["description", "tag"]): f"note_{draw.randrange(100)}"})


def change_materialization(draw, group, model):
    kind = draw.weighted(MATERIALIZATIONS | {"table": 8})
    return replace(model, materialization=kind)


def change_hook(draw, group, model):
    return replace(model, hook=draw.hook(group, model), hook_in_transaction=True)


def break_sql(draw, group, model):
    return replace(model, is_broken=True)


def break_hook(draw, group, model):
    return replace(model, hook="select no_such_column", hook_in_transaction=draw.chance(0.3))


def break_check(draw, group, model):
    if not group.check or group.check.parent != model.name:
        return None
    return _wrap(draw, model, "nullif({}, 1) + 100")


def change_macro(draw, group):
    return None if group.macro is None else replace(group, macro=group.macro + 1)


def change_check(draw, group):
    return replace(group, check=draw.check(group)) if group.check else None


def _with_rows(group, rows, **changes):
    return replace(group, root=replace(group.root, rows=tuple(map(tuple, rows)), **changes))


def insert_row(draw, group):
    root = group.root
    row_id = max(row[0] for row in root.rows) + 1 if root.has_unique_ids else draw.randint(1, 3)
    return _with_rows(group, [*root.rows, draw.row(row_id, len(root.columns))])


def delete_row(draw, group):
    rows = list(group.root.rows)
    rows.pop(draw.randrange(len(rows)))
    return _with_rows(group, rows) if rows else None


def update_cell(draw, group):
    rows = [list(row) for row in group.root.rows]
    draw.choice(rows)[draw.randrange(1, len(rows[0]))] = draw.choice([0, 1, 2, 3, 4, None])
    return _with_rows(group, rows)


def shuffle_column(draw, group):
    """Each column keeps its values, but they meet in other rows."""
    columns = [list(column) for column in zip(*group.root.rows, strict=True)]
    draw.shuffle(draw.choice(columns[1:]))
    return _with_rows(group, zip(*columns, strict=True))


def add_input_column(draw, group):
    root = group.root
    if root.is_seed and not root.recreated and draw.chance(0.8):
        return None
    rows = [(*row, draw.randrange(3)) for row in root.rows]
    return _with_rows(group, rows, columns=(*root.columns, draw.unused_name(root.columns)))


# Each edit with its weight.
MODEL_EDITS = {
    add_column: 22,
    add_row_making_column: 3,
    add_first_aggregate: 40,
    change_expression: 16,
    change_unselected_column: 24,
    rewrite_to_same_values: 3,
    retype_column: 3,
    drop_column: 3,
    rename_column: 2,
    swap_columns: 6,
    change_filter: 9,
    change_shape: 4,
    change_parent: 4,
    restyle: 8,
    describe: 2,
    change_materialization: 8,
    change_hook: 2,
}
BREAKING_EDITS = {break_sql: 3, break_hook: 3, break_check: 20}
GROUP_EDITS = {change_macro: 25, change_check: 5}
DATA_EDITS = {insert_row: 5, delete_row: 3, update_cell: 7, shuffle_column: 4, add_input_column: 5}
#: As far as `evaluating` can tell, these leave all rows as they are.
KEEP_ROWS = (
    *(rewrite_to_same_values, retype_column, restyle, describe),
    *(change_materialization, change_hook, change_check),
)
