"""Draws a history's first nodes, and the pieces of SQL that edits put into them."""

import random
from dataclasses import replace

from tests.generated.evaluating import evaluate
from tests.generated.nodes import Check, Group, Model, Rows, Snapshot, put
from tests.generated.queries import ID, NOISE, SHAPES, Query

#: Few names, so that a new column often meets a natural join, a subquery or an alias.
NAMES = ("a", "b", "c", "d", "e")
#: How many seeds, models and tests a history has. Each costs time, and two make a reader.
NODE_COUNTS = {2: 14, 3: 5, 4: 1}
LISTED_COLUMNS = "adapter.get_columns_in_relation($call)"

# Each table maps SQL to its weight. <x> and <y> are columns of the parent, <z> is one of the second
# relation, <bare> is a parent's column without its alias, and <k> is a small number.
VALUES = {
    "<x>": 30,
    "<x> + <k>": 6,
    "3 - <x>": 3,
    "<x> * <y>": 4,
    "(<x> + <y>) % 2": 4,
    "<k>": 2,
    "coalesce(<x>, <k>)": 2,
    "nullif(<x>, <k>)": 1,
    "case when <x> > <k> then <y> else 0 end": 3,
    "sum(<x>) over (partition by <y>)": 2,
    "rank() over (order by <x>)": 1,
    "count(*) over ()": 1,
    "count(*) over (partition by <x>)": 2,
    "(select count(*) from $O as $u)": 1,
    "ascii(md5(cast($t as text))) % 7": 2,
    "(select max(<z>) from $O as $u where $u.id <= $t.id)": 1,
    "(select count(*) from $O as $u where <bare> > $u.id - 2)": 2,
}
DUCKDB_VALUES = {"<alias> + 1": 6, "#2": 1, "greatest(*columns(*))": 1}
JOINED_VALUES = {"<z>": 20, "<x> + <z>": 10}
INTROSPECTED_VALUES = {
    f"{{{{ {LISTED_COLUMNS} | length }}}}": 1,
    "{{ run_query('select coalesce(max(<bare>), 0) from ' ~ $call)[0][0] if execute }}": 1,
}
AGGREGATES = {"sum(<x>)": 3, "max(<x> + <y>)": 2, "count(*)": 1, "count(distinct <x>)": 1}
FILTERS = {
    "<x> > 0": 4,
    "<x> <> <k>": 4,
    "<x> <= <y> + 1": 2,
    "<x> is not null": 1,
    "$t.id in (select <z> from $O as $u)": 1,
    "exists (select 1 from $O as $u where $u.id = $t.id and <bare> > 0)": 3,
}
DUCKDB_FILTERS = {"<alias> > 0": 3, "columns(*) < 6": 1}
STARS = {"*": 8, "$t.*": 2}
DUCKDB_STARS = {
    "* exclude ($pivot)": 1,
    "* replace (1 as $pivot)": 1,
    "columns('^(id|[a-d])$$')": 1,
}
INTROSPECTED_STAR = (
    f"{{% for column in {LISTED_COLUMNS} %}}"
    "$t.{{ column.name }}{{ ', ' if not loop.last }}{% endfor %}"
)
HOOKS = {
    "update {{ this }} set <x> = <y> + 1": 2,
    "delete from {{ this }} where <x> = <k>": 2,
    "delete from {{ this }} where id in (select id from {{ $call }} where <z> = <k>)": 1,
}
MATERIALIZATIONS = {"table": 24, "view": 8, "ephemeral": 4, "append": 1, "merge": 1, "sync": 1}
#: Each rule with its severity. A parity turns with half of all changes to what it reads.
CHECKS = {
    ("not_null", "error"): 2,
    ("where <x> > 60", "error"): 2,
    ("unique", "warn"): 1,
    ("having sum(<x>) % 2 = 1", "warn"): 3,
    ("where <x> > 0 having count(*) % 2 = 1", "warn"): 2,
    ("having count(*) % 2 = 1", "warn"): 3,
}


class Draw(random.Random):
    def __init__(self, seed, warehouse):
        super().__init__(seed)
        self.on_duckdb = warehouse == "duckdb"

    def chance(self, share):
        return self.random() < share

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def column(self, columns):
        return self.choice([name for name in columns if name not in ("id", NOISE)] or ["id"])

    def unused_name(self, taken):
        free = [name for name in (*NAMES, *"fghijklm") if name not in taken]
        return self.choice(free[:2])

    def row(self, row_id, width):
        return (row_id, *(self.randrange(3) for _ in range(width - 1)))

    def group(self, seed, size=None, length=7):
        """Draws a root of `length` rows and its readers: with a `size`, just that many models."""
        is_seed, unique = self.chance(0.15), self.chance(0.65) or length > 7
        columns = ("id", *NAMES[: self.randint(2, 3)])
        rows = tuple(self.row(n + 1 if unique else n % 2 + 1, len(columns)) for n in range(length))
        root = Rows(f"h{seed}_root", columns, rows, unique, is_seed, self.chance(0.3))
        group = Group(seed, root, macro=1 if self.chance(0.05) else None)
        has_check, has_snapshot = self.chance(0.25), self.chance(0.04)
        count = max(self.weighted(NODE_COUNTS) - is_seed - has_check, 1)
        if size is not None:
            count, has_check, has_snapshot = size, False, False
        for position in range(count):
            is_last = position == count - 1 and not has_check
            kinds = MATERIALIZATIONS | ({"view": 1} if is_last else {})
            # An ephemeral is part of its reader, which then needs another parent to be spared by.
            kinds["ephemeral"] *= 0 < position < count - 1 or position < count - 2
            model = self._model_with_rows(group, self.weighted(kinds), is_last)
            group = replace(group, models=(*group.models, model))
            if self.chance(0.04):
                group = group.with_model(replace(model, hook=self.hook(group, model)))
        if has_check:
            group = replace(group, check=self.check(group))
        if has_snapshot and group.with_unique_ids():
            parent = self.choice(sorted(group.with_unique_ids()))
            checked = self.choice(["all", (self.column(group.columns()[parent]),)])
            group = replace(group, snapshot=Snapshot(f"h{seed}_snapshot", parent, checked))
        return group

    def volatile_group(self, seed):
        """A random column, a copy of it, and a view of whether the two still agree."""
        root = Rows(f"h{seed}_root", ("id", "a"), tuple(self.row(n, 2) for n in range(1, 5)), True)
        first, copy, agreement = (f"h{seed}_m{position}" for position in range(3))

        def model(name, shape, parent, other, materialization="table", **columns):
            listed = (("id", ID), *columns.items())
            query = Query(shape, parent, other, "id", "id", columns=listed)
            return Model(name, query, materialization)

        agrees = f"$t.{NOISE} = $u.{NOISE}"
        models = (
            model(first, "plain", root.name, root.name, a="$t.a", **{NOISE: "random()"}),
            model(copy, "plain", first, first, **{NOISE: f"$t.{NOISE}"}),
            model(agreement, "join_using", copy, first, "view", agrees=agrees),
        )
        return Group(seed, root, models)

    def shapes(self, has_unique_ids):
        return {
            name: shape.weight
            for name, shape in SHAPES.items()
            if (self.on_duckdb or not shape.duckdb_only)
            and (has_unique_ids or not shape.needs_unique_ids)
        }

    def query(self, group, is_last):
        """The last model takes few columns, so that it uses others only to pick its rows."""
        known = group.columns()
        names = list(known)
        is_first = not group.models and not is_last
        parent = names[-1] if self.chance(0.85) else self.choice(names[1:] or names)
        other = self.choice([name for name in names if name != parent] or names)
        shapes = self.shapes(parent in group.with_unique_ids())
        shape_name = self.weighted(shapes if is_last else shapes | {"plain": 30, "constants": 2})
        shape = SHAPES[shape_name]
        query = Query(shape_name, parent, other, "id", "id", tuple(known[parent]))
        query = replace(query, imports=self.chance(0.25))
        inputs = query.inputs(known[parent])
        query = replace(query, pivot=self.column(inputs))
        if shape.takes_star and self.chance(0.08 if is_first else 0.4):
            query = replace(query, star=self._star(group, query))
            if self.chance(0.3):
                added = (self.unused_name(inputs), self.value(group, query))
                query = replace(query, columns=(added,))
        else:
            row_id = "$t.id % 2" if shape.merges_rows else ID
            query = replace(query, columns=(("id", "1" if shape.values == "constant" else row_id),))
            width = self.choice([1, 1, 2] if is_last else [2, 3, 3])
            for name in sorted(self.sample(NAMES[:4], width)):
                value = self.value(group, query, first=True)
                query = replace(query, columns=(*query.columns, (name, value)))
        outputs = query.inner_outputs(known[parent])
        query = replace(query, output=self.column(outputs))
        if self.chance(0.45 if shape_name == "plain" else 0.25):
            query = replace(query, where=self.filter(group, query))
        if self.chance(0.05 if is_first else 0.5 if query.star and shape_name != "plain" else 0.2):
            kept = tuple(dict.fromkeys(["id", self.column(outputs)]))
            query = replace(query, outer=("*",) if self.chance(0.3) else kept)
        return query

    def value(self, group, query, *, first=False):
        shape = SHAPES[query.shape]
        if shape.values == "constant":
            return self._fill(group, query, {"<k>": 1} if first else AGGREGATES | {"<k>": 2})
        if shape.values == "aggregate":
            return self._fill(group, query, AGGREGATES)
        values = VALUES | (JOINED_VALUES if shape.joins else {})
        if self.on_duckdb and not shape.joins:
            values |= DUCKDB_VALUES
        if self._can_introspect(group, query):
            values |= INTROSPECTED_VALUES
        if "group by" in shape.sql:
            values = {sql: n for sql, n in values.items() if not ("over" in sql or "$O" in sql)}
        if group.macro is not None:
            values[f"{{{{ {group.name}_shift('<x>') }}}}"] = 40
        return self._fill(group, query, values)

    def filter(self, group, query):
        shape = SHAPES[query.shape]
        is_simple = shape.values == "row" and not shape.joins
        extra = DUCKDB_FILTERS if self.on_duckdb and is_simple else {}
        return self._fill(group, query, FILTERS | extra)

    def hook(self, group, model):
        known = group.columns()
        own = known[model.name]
        # Setting `id` could repeat one.
        hooks = {sql: n for sql, n in HOOKS.items() if len(own) > 1 or "update" not in sql}
        parts = {"x": self.column(own), "y": self.column(own), "k": self.randrange(3)}
        return put(self.weighted(hooks), parts | {"z": self.column(known[model.query.parent])})

    def check(self, group):
        parent = self.choice([*group.models, group.models[-1]]).name
        rule, severity = self.weighted(CHECKS)
        column = self.column(group.columns()[parent])
        return Check(f"{group.name}_check", parent, column, rule, severity)

    def _model_with_rows(self, group, kind, is_last):
        """One that fails or comes out empty would hide every change above it."""
        name = f"{group.name}_m{len(group.models)}"
        while True:
            model = Model(name, self.query(group, is_last), kind)
            contents = evaluate(replace(group, models=(*group.models, model)))[name]
            if contents and contents.rows:
                return model

    def _star(self, group, query):
        if SHAPES[query.shape].joins:
            return "*" if query.shape == "natural_join" else "$t.*"
        stars = STARS | (DUCKDB_STARS if self.on_duckdb and query.pivot != "id" else {})
        if self._can_introspect(group, query):
            stars[INTROSPECTED_STAR] = 1
        return self.weighted(stars)

    def _can_introspect(self, group, query):
        ephemerals = [model.name for model in group.models if model.materialization == "ephemeral"]
        return query.parent not in ephemerals and query.shape != "column_list"

    def _fill(self, group, query, weights):
        known = group.columns()
        inputs, others = query.inputs(known[query.parent]), known[query.other]
        joins = SHAPES[query.shape].joins
        qualifier = "$t." if joins or self.chance(0.5) else ""
        # A name that means the parent's column, or an alias, only until something nearer has it.
        capturable = [name for name in inputs if name not in others]
        aliases = [name for name, _ in query.columns if name not in inputs]
        parts = {
            "x": qualifier + self.column(inputs),
            "y": qualifier + self.column(inputs),
            "z": "$u." + self.column(others),
            "bare": self.column(capturable or inputs),
            "alias": self.column(aliases or inputs),
            "k": self.randrange(3),
        }
        return put(self.weighted(weights), parts)
