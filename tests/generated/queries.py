"""A generated query, and its SQL.

Every query has one right result: values are small integers, `id` is the first column and is never
null, and a shape that cuts an ordering short breaks ties on an `id` that is known to be unique.

In a piece of SQL, `$P` is the parent and `$t` its alias; `$O` and `$u` are a second relation.
"""

import re
from dataclasses import dataclass
from string import Template

ID = "$t.id"
#: A column of random values. Only whether it is null is compared.
NOISE = "noise"
ROW_MAKER = "unnest("
KEYWORDS = re.compile(r"\b(select|distinct|from|where|join|union|group by|order by|limit|as)\b")


@dataclass(frozen=True)
class Shape:
    sql: str
    weight: int = 2
    #: What its select list holds: `row` values, `aggregate`s, or `constant`s and aggregates.
    values: str = "row"
    takes_star: bool = True
    keeps_ids_unique: bool = False
    needs_unique_ids: bool = False
    #: It treats equal rows as one, which shows only where ids repeat.
    merges_rows: bool = False
    joins: bool = False
    duckdb_only: bool = False


SELECT = "select $list\nfrom $P as $t"
FILTERED = SELECT + "\n$where"
COUNTED = "select $list, count(*) as n\nfrom $P as $t\n$where"


def _set_operation(operator, condition, **traits):
    sql = f"{FILTERED}\n{operator}\n{SELECT}\nwhere $t.$pivot {condition}"
    return Shape(sql, weight=1, merges_rows=True, **traits)


def _cut_short(sql):
    return Shape(sql, keeps_ids_unique=True, needs_unique_ids=True)


def _join(clause):
    return Shape(f"{SELECT}\n{clause}\n$where", joins=True)


SHAPES = {
    "plain": Shape(FILTERED, weight=14, keeps_ids_unique=True),
    "distinct": Shape(FILTERED.replace("select", "select distinct"), 4, merges_rows=True),
    "union": _set_operation("union", "> 0"),
    "union_all": _set_operation("union all", "> 1"),
    "union_by_name": _set_operation("union by name", "> 0", duckdb_only=True),
    "union_by_position": Shape(
        FILTERED.replace("$P", "(select * from $P union all select $named from $P)")
    ),
    "except": _set_operation("except", "= 1"),
    "intersect": _set_operation("intersect", "<> 1"),
    "group_by_all": Shape(COUNTED + "\ngroup by all", merges_rows=True, duckdb_only=True),
    "group_by_ordinal": Shape(COUNTED + "\ngroup by $ordinals", takes_star=False, merges_rows=True),
    "aggregate": Shape(FILTERED + "\ngroup by 1", 3, "aggregate", False, merges_rows=True),
    "having_alias": Shape(
        FILTERED + "\ngroup by 1\nhaving $output > 1", 2, "aggregate", False, duckdb_only=True
    ),
    "group_by_unselected": Shape(
        FILTERED + "\ngroup by 1, $t.$pivot", 2, "aggregate", False, merges_rows=True
    ),
    "constants": Shape(FILTERED, 7, "constant", takes_star=False),
    "limit_by_unselected": _cut_short(FILTERED + "\norder by $t.$pivot, $t.id\nlimit 3"),
    "limit_by_ordinal": _cut_short(FILTERED + "\norder by 2, $t.id\nlimit 3"),
    "limit_by_alias": _cut_short(FILTERED + "\norder by $output desc, $t.id\nlimit 3"),
    "distinct_on": _cut_short(
        FILTERED.replace("select", "select distinct on (2)") + "\norder by 2, $t.id"
    ),
    "qualify_alias": Shape(
        FILTERED + "\nqualify rank() over (order by $output) <= 2",
        keeps_ids_unique=True,
        duckdb_only=True,
    ),
    "join": _join("join $O as $u on $u.id = $t.$pivot"),
    "left_join": _join("left join $O as $u on $u.id = $t.id + 1"),
    "join_using": _join("join $O as $u using (id)"),
    "natural_join": _join("natural join $O as $u"),
    "column_list": Shape(FILTERED.replace("as $t", "as $t (id, p)"), keeps_ids_unique=True),
}


@dataclass(frozen=True)
class Style:
    """How a query is written. Only an alias that is also a column's name can change its result."""

    alias: str = "t"
    cte: str = "imported"
    comment: str = ""
    upper_case: bool = False
    one_line: bool = False


@dataclass(frozen=True)
class Query:
    shape: str
    parent: str
    other: str
    #: A column of the parent and one of the select list, for the shapes that name one.
    pivot: str
    output: str
    #: The parent's columns when the query was written.
    named: tuple[str, ...] = ()
    #: What stands before `columns` and takes columns without naming them, if anything does.
    star: str = ""
    #: (name, expression)
    columns: tuple[tuple[str, str], ...] = ()
    where: str = ""
    #: Reads its parent through `with imported as (select * from ...)`.
    imports: bool = False
    #: The select list of a query around it, if there is one.
    outer: tuple[str, ...] = ()
    style: Style = Style()

    def inputs(self, parent_columns):
        if self.shape == "column_list":
            return ["id", "p", *parent_columns[2:]]
        return list(parent_columns)

    def inner_outputs(self, parent_columns):
        starred = self.inputs(parent_columns) if self.star else []
        hidden = self.pivot if "exclude" in self.star else None
        counted = ["n"] if "count(*) as n" in SHAPES[self.shape].sql else []
        return [name for name in starred if name != hidden] + list(dict(self.columns)) + counted

    def outputs(self, parent_columns):
        if self.outer and self.outer != ("*",):
            return list(self.outer)
        return self.inner_outputs(parent_columns)

    def keeps_ids_unique(self):
        return (
            SHAPES[self.shape].keeps_ids_unique
            and dict(self.columns).get("id", ID) == ID
            and not self.makes_rows()
        )

    def makes_rows(self):
        return any(ROW_MAKER in expression for _, expression in self.columns)

    def sql(self, calls):
        """`calls` gives each relation's Jinja, such as `ref('h1_a')`."""
        style = self.style
        listed = [self.star] * bool(self.star) + [f"{sql} as {name}" for name, sql in self.columns]
        text = Template(SHAPES[self.shape].sql).safe_substitute(
            list=", ".join(listed),
            where=self.where and f"where {self.where}",
            ordinals=", ".join(str(position + 1) for position in range(len(listed))),
        )
        parent = f"{{{{ {calls[self.parent]} }}}}"
        ctes = [f"{style.cte} as (select * from {parent})"] if self.imports else []
        if self.outer:
            ctes.append(f"{style.cte}_2 as (\n{text}\n)")
            text = f"select {', '.join(self.outer)} from {style.cte}_2"
        if ctes:
            text = "with " + ",\n".join(ctes) + "\n" + text
        text = Template(text).substitute(
            P=style.cte if self.imports else parent,
            O=f"{{{{ {calls[self.other]} }}}}",
            call=calls[self.parent],
            t=style.alias,
            u=f"{style.alias}_2",
            pivot=self.pivot,
            named=", ".join(self.named),
            output=self.output,
        )
        if style.upper_case:
            text = KEYWORDS.sub(lambda keyword: keyword[0].upper(), text)
        text = (" " if style.one_line else "\n").join(line for line in text.split("\n") if line)
        return f"-- {style.comment}\n{text}" if style.comment else text
