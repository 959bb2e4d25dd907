"""What a history's nodes would hold, from DuckDB alone, so that an edit can be aimed.

Nothing is compared with it. It takes every model for a table, and leaves out types and hooks.
"""

import functools
import re
from types import SimpleNamespace
from typing import NamedTuple

import duckdb
import jinja2

from tests.generated.nodes import values_list

REF = re.compile(r"\{\{ ref\('(\w+)'\) \}\}")


class Contents(NamedTuple):
    columns: tuple[str, ...]
    rows: tuple[tuple[int | None, ...], ...]

    def sql(self):
        rows = values_list(self.rows or [[0] * len(self.columns)])
        names = ", ".join(self.columns)
        return f"(from (values {rows}) as v ({names}){'' if self.rows else ' limit 0'})"


def evaluate(group):
    """By name, each relation's contents and whether the test passes. None is an error."""
    known = {group.root.name: Contents(group.root.columns, group.root.rows)}
    calls = {name: f"ref('{name}')" for name in group.columns()}
    for model in group.models:
        sql = model.query.sql(calls)
        can_run = not model.is_broken and all(known[name] for name in REF.findall(sql))
        known[model.name] = _run(_render(sql, group, known)) if can_run else None
    if check := group.check:
        parent = known[check.parent]
        failures = parent and _run(check.sql(parent.sql()))
        known[check.name] = failures and not failures.rows
    return known


def reaches_a_reader(before, after):
    """Whether the last table or the test, not itself edited, comes out differently."""
    tables = [m for m in after.models if m.materialization not in ("view", "ephemeral")]
    readers = [*tables[-1:], *filter(None, [after.check])]
    unedited = [reader.name for reader in readers if reader in (*before.models, before.check)]
    return any(evaluate(before)[name] != evaluate(after)[name] for name in unedited)


def _render(sql, group, known):
    sql = REF.sub(lambda call: known[call[1]].sql(), sql)
    if "{" not in sql:
        return sql
    relations = {contents.sql(): contents for contents in known.values() if contents}

    def columns(relation):
        return [SimpleNamespace(name=name) for name in relations[relation].columns]

    context = {
        "ref": lambda name: known[name].sql(),
        "execute": True,
        "adapter": SimpleNamespace(get_columns_in_relation=columns),
        "run_query": lambda query: found.rows if (found := _run(query)) else [["an error"]],
        f"{group.name}_shift": lambda value: f"({value} + {group.macro})",
    }
    return jinja2.Template(sql).render(context)


@functools.lru_cache(maxsize=256)
def _run(sql):
    try:
        cursor = _connection().execute(sql)
        rows = sorted(cursor.fetchall(), key=repr)
    except duckdb.Error:
        return None
    return Contents(tuple(column[0] for column in cursor.description), tuple(rows))


@functools.cache
def _connection():
    connection = duckdb.connect(config={"threads": 1})
    # On so few rows, optimizing takes longer than running.
    connection.execute("pragma disable_optimizer")
    return connection
