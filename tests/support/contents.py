"""The values in a DuckDB file, to compare two builds whose columns may have other names."""

from collections import Counter

import duckdb


def key(schema, name):
    return name if schema == "main" else f"{schema}.{name}"


def contents(database):
    """By table or view: the names of its columns, and its rows as text."""
    with duckdb.connect(database, read_only=True) as connection:
        names = connection.sql("select table_schema, table_name from information_schema.tables")
        tables = {key(s, name): f'"{s}"."{name}"' for s, name in names.fetchall()}
        return {
            name: (
                connection.sql(f"from {table}").columns,
                connection.sql(f"select columns(*)::text from {table}").fetchall(),
            )
            for name, table in tables.items()
        }


def differing(before, after, again=None):
    """The tables whose values differ, column by column in order.

    A column that differs in `again`, another build with no edit, doesn't count.
    """

    def values(table, places):
        return Counter(tuple(row[place] for place in places) for row in table[1])

    found = []
    for name, table in before.items():
        twin = (again or before)[name]
        steady = [n for n in range(len(table[0])) if values(table, [n]) == values(twin, [n])]
        is_alike = name in after and len(after[name][0]) == len(table[0])
        if not is_alike or values(table, steady) != values(after[name], steady):
            found.append(name)
    return found
