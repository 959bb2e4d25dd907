"""One history's nodes at one moment, and their files."""

from dataclasses import dataclass, field, replace

import yaml

from tests.generated.queries import SHAPES, Query
from tests.generated.twists import Twist, config

#: dbt searches a schema's relations several times for each node, so histories are spread out.
HISTORIES_PER_SCHEMA = 20
MATERIALIZATIONS = {
    "table": {"materialized": "table"},
    "view": {"materialized": "view"},
    "ephemeral": {"materialized": "ephemeral"},
    "append": {"materialized": "incremental", "on_schema_change": "append_new_columns"},
    "merge": {"materialized": "incremental", "unique_key": "id"},
    "sync": {
        "materialized": "incremental",
        "unique_key": "id",
        "on_schema_change": "sync_all_columns",
    },
}
GENERIC_TESTS = {"not_null": "where <x> is null", "unique": "group by <x> having count(<x>) > 1"}
ONLY_NEW_ROWS = (
    "{% if is_incremental() %} where id > (select coalesce(max(id), -1) from {{ this }}){% endif %}"
)


@dataclass(frozen=True)
class Rows:
    """A source table or a seed."""

    name: str
    columns: tuple[str, ...]
    rows: tuple[tuple[int | None, ...], ...]
    has_unique_ids: bool
    is_seed: bool = False
    #: A seed can gain a column only if it is dropped before each load.
    recreated: bool = False
    #: A source's `loaded_at_field` follows its ids, so only a new row moves it.
    has_load_time: bool = False

    def csv(self):
        lines = [self.columns, *self.rows]
        return "".join(",".join(_text(cell, "") for cell in line) + "\n" for line in lines)

    def insert(self, rows):
        return f"insert into raw.{self.name} values {values_list(rows)}"


@dataclass(frozen=True)
class Model:
    name: str
    query: Query
    materialization: str = "table"
    #: A view or an ephemeral doesn't run it.
    hook: str = ""
    hook_in_transaction: bool = True
    is_broken: bool = False
    description: str = ""
    tag: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    parent: str
    column: str
    #: `not_null`, `unique`, or the clause that picks a singular test's failing rows.
    rule: str
    severity: str

    def sql(self, relation):
        clause = GENERIC_TESTS.get(self.rule, self.rule).replace("<x>", self.column)
        return f"select 1 as failure from {relation} {clause}"


@dataclass(frozen=True)
class Snapshot:
    name: str
    parent: str
    check_cols: str | tuple[str, ...]


@dataclass(frozen=True)
class Group:
    """Parents come before their readers in `models`."""

    seed: int
    root: Rows
    models: tuple[Model, ...] = ()
    check: Check | None = None
    snapshot: Snapshot | None = None
    #: What the history's own macro adds to a value; None if it has no macro.
    macro: int | None = None
    #: It reads this column of the last relation.
    twist: Twist = field(default_factory=lambda: Twist({}))
    twist_column: str = "id"
    #: How many of the twist's moves have been made.
    moves: int = 0

    @property
    def name(self):
        return f"h{self.seed}"

    @property
    def schema(self):
        return f"g{self.seed // HISTORIES_PER_SCHEMA}"

    def with_model(self, model):
        models = (model if old.name == model.name else old for old in self.models)
        return replace(self, models=tuple(models))

    def columns(self):
        known = {self.root.name: list(self.root.columns)}
        for model in self.models:
            known[model.name] = model.query.outputs(known[model.query.parent])
        return known

    def with_unique_ids(self, never=()):
        """Those in `never` had repeated ids once, which a build that is left out can keep."""
        names = {self.root.name} if self.root.has_unique_ids else set()
        for model in self.models:
            if model.query.parent in names and model.query.keeps_ids_unique():
                names |= {model.name} - set(never)
        return names

    def has_one_result(self, unique):
        """Whether no tie is left to chance, given the relations whose ids are unique."""
        ordered = [m.query for m in self.models if SHAPES[m.query.shape].needs_unique_ids]
        return all(query.parent in unique and not query.makes_rows() for query in ordered) and (
            not self.snapshot or self.snapshot.parent in unique
        )

    def twisted_relations(self):
        """The text of each of the twist's nodes but its test, by name."""
        nodes = self.twist.nodes.items()
        return {f"{self.name}_{role}": text for role, text in nodes if role != "check"}

    def fill(self, text):
        """A piece of a twist, for this history."""
        call = [*self._calls().values()][-1]
        parts = {
            "call": call,
            "h": self.name,
            "schema": self.schema,
            "parent": f"{{{{ {call} }}}}",
            "x": self.twist_column,
            "n": self.moves,
            "n - 1": self.moves - 1,
        }
        return put(text, parts)

    def files(self):
        calls = self._calls()
        files = {
            f"models/{self.name}/{model.name}.sql": self._model_file(model, calls)
            for model in self.models
        }
        for role, text in self.twist.nodes.items():
            folder = {"check": "tests", "snapshot": "snapshots"}.get(role, "models")
            files[f"{folder}/{self.name}/{self.name}_{role}.sql"] = self.fill(text) + "\n"
        if self.root.is_seed:
            files[f"seeds/{self.name}/{self.root.name}.csv"] = self.root.csv()
        if (check := self.check) and check.rule not in GENERIC_TESTS:
            sql = check.sql(f"{{{{ {calls[check.parent]} }}}}")
            head = config(severity=check.severity)
            files[f"tests/{self.name}/{check.name}.sql"] = f"{head}\n{sql}\n"
        if self.snapshot:
            files[f"snapshots/{self.name}/{self.snapshot.name}.sql"] = self._snapshot_file(calls)
        if self.macro is not None:
            files[f"macros/{self.name}.sql"] = (
                f"{{% macro {self.name}_shift(value) %}}"
                f"({{{{ value }}}} + {self.macro}){{% endmacro %}}\n"
            )
        if properties := self._properties():
            files[f"models/{self.name}/{self.name}.yml"] = yaml.safe_dump(properties)
        return files

    def _calls(self):
        calls = {name: f"ref('{name}')" for name in self.columns()}
        if not self.root.is_seed:
            calls[self.root.name] = f"source('raw', '{self.root.name}')"
        return calls

    def _model_file(self, model, calls):
        settings = MATERIALIZATIONS[model.materialization] | {"schema": self.schema}
        if model.tag:
            settings["tags"] = [model.tag]
        if model.hook and model.materialization not in ("view", "ephemeral"):
            hook = model.hook.replace("$call", calls[model.query.parent])
            settings["post_hook"] = {"sql": hook, "transaction": model.hook_in_transaction}
        sql = model.query.sql(calls)
        if model.is_broken:
            sql = f"select no_such_column from (\n{sql}\n) as broken"
        if model.materialization == "append":
            sql = f"select * from (\n{sql}\n) as fresh\n{ONLY_NEW_ROWS}"
        return f"{config(**settings)}\n{sql}\n"

    def _snapshot_file(self, calls):
        snapshot = self.snapshot
        checked = "all" if snapshot.check_cols == "all" else list(snapshot.check_cols)
        head = config(schema=self.schema, unique_key="id", strategy="check", check_cols=checked)
        return (
            f"{{% snapshot {snapshot.name} %}}\n{head}\n"
            f"select * from {{{{ {calls[snapshot.parent]} }}}}\n{{% endsnapshot %}}\n"
        )

    def _properties(self):
        models = {m.name: {"description": m.description} for m in self.models if m.description}
        if (check := self.check) and check.rule in GENERIC_TESTS:
            test = {check.rule: {"name": check.name, "config": {"severity": check.severity}}}
            column = {"name": check.column, "data_tests": [test]}
            models.setdefault(check.parent, {})["columns"] = [column]
        properties = {}
        if models:
            properties["models"] = [{"name": name} | rest for name, rest in models.items()]
        if self.root.is_seed:
            settings = {"schema": self.schema}
            if self.root.recreated:
                settings["full_refresh"] = True
            properties["seeds"] = [{"name": self.root.name, "config": settings}]
        return properties


def values_list(rows):
    return ", ".join(f"({', '.join(_text(cell, 'null') for cell in row)})" for row in rows)


def put(sql, parts):
    for name, part in parts.items():
        sql = sql.replace(f"<{name}>", str(part))
    return sql


def _text(cell, null):
    return null if cell is None else str(cell)
