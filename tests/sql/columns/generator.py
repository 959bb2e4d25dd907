"""Seeded DuckDB queries whose results don't depend on the order of any table's rows.

Tables and aliases share a few names on purpose, so that names collide.
"""

TABLES = {"t": ["a", "b", "c", "d"], "u": ["a", "e", "f"], "v": ["b", "f", "g", "h"]}
NAMES = ["a", "b", "c", "e", "f", "g", "x", "y", "z"]


class Generator:
    def __init__(self, random, describe):
        self.random = random
        #: Gives a query's column names, or None when DuckDB refuses it.
        self.describe = describe
        self.tables = dict(TABLES)
        self.ctes = []
        self.count = 0

    def chance(self, probability):
        return self.random.random() < probability

    def statement(self):
        for name in self.random.sample(["p", "q", "u"], self.random.randrange(3)):
            body, self.tables[name] = self.valid_query(1)
            self.ctes.append(f"{name} as ({body})")
        return self.with_ctes(self.valid_query(1)[0])

    def with_ctes(self, query):
        return f"with {', '.join(self.ctes)} {query}" if self.ctes else query

    def valid_query(self, depth):
        while True:
            query = self.query(depth)
            if columns := self.describe(self.with_ctes(f"select * from ({query})")):
                return query, columns

    def query(self, depth):
        if not self.chance(0.2):
            return self.select(depth)
        operator = self.random.choice(
            ["union", "union all", "union all", "except", "intersect", "union all by name"]
        )
        width = self.random.randint(1, 3)
        return f"({self.select(depth, width)}) {operator} ({self.select(depth, width)})"

    def source(self, depth):
        self.count += 1
        alias = f"s{self.count}"
        if depth and self.chance(0.3):
            query, columns = self.valid_query(depth - 1)
            text = f"({query})"
        else:
            text = self.random.choice(list(self.tables))
            columns = self.tables[text]
        if self.chance(0.05) and len(columns) > 2:
            first, second, *kept = self.random.sample(columns, len(columns))
            if self.chance(0.5):
                reshape = f"unpivot (y for label in ({first}, {second}))"
                return (
                    f"(select * exclude (label) from {text} {reshape}) {alias}",
                    alias,
                    [*kept, "y"],
                )
            reshape = f"pivot (sum({first}) for {second} in (0 as y, 1 as z))"
            return f"{text} {reshape} {alias}", alias, [*kept, "y", "z"]
        if self.chance(0.08):
            return f"{text} {alias} (x)", alias, ["x", *columns[1:]]
        return f"{text} {alias}", alias, columns

    def from_clause(self, depth):
        text, alias, columns = self.source(depth)
        sources = {alias: columns}
        for _ in range(self.random.choice([0, 0, 0, 1, 1, 2])):
            right, alias, columns = self.source(depth)
            side = self.random.choice(["", "left", "right", "full", "semi", "anti"])
            shared = [name for name in columns if any(name in c for c in sources.values())]
            if self.chance(0.15):
                text += f" natural {side} join {right}"
            elif shared and self.chance(0.4):
                text += f" {side} join {right} using ({self.random.choice(shared)})"
            elif self.chance(0.15):
                side, columns = "", ["z"]
                text += self.random.choice(
                    [
                        f", lateral (select {self.column(sources)} + 1 as z) {alias}",
                        f", unnest(range({self.column(sources)}::int % 3)) {alias} (z)",
                    ]
                )
            else:
                condition = f"{self.column(sources)} = {self.column({alias: columns})}"
                text += f" {side} join {right} on {condition}"
            if side not in ("semi", "anti"):
                sources[alias] = columns
        return text, sources

    def column(self, sources):
        alias = self.random.choice(list(sources))
        name = self.random.choice(sources[alias])
        return f"{alias}.{name}" if alias and self.chance(0.5) else name

    def expression(self, sources, depth=2):
        if not depth or self.chance(0.5):
            return self.column(sources)

        def inner():
            return self.expression(sources, depth - 1)

        table = self.random.choice(list(TABLES))
        both = {**sources, "i": self.tables[table]}
        return self.random.choice(
            [
                lambda: f"({inner()} + {inner()})",
                lambda: f"({inner()} - {self.random.randrange(3)})",
                lambda: f"coalesce({inner()}, {inner()})",
                lambda: f"case when {inner()} > 1 then {inner()} else {inner()} end",
                lambda: f"({{'m': {inner()}, 'n': {inner()}}}).m",
                lambda: f"[{inner()}, {inner()}][2]",
                lambda: f"list_transform([{inner()}], lambda x: x + {self.column(sources)})[1]",
                lambda: f"({inner()}).abs()",
                lambda: f"(hash({next(iter(sources))}) % 3)::int",
                lambda: "greatest(*columns(*))",
                lambda: f"#{self.random.randint(1, 2)}",
                lambda: (
                    f"(select max({self.column({'i': both['i']})} + {self.column(both)}) "
                    f"from {table} i where {self.column(both)} >= {self.column(both)})"
                ),
                lambda: f"({inner()} in (select {self.column(both)} from {table} i))::int",
                lambda: (
                    f"(exists (select * from {table} i "
                    f"where {self.column(both)} > {self.column(both)}))::int"
                ),
            ]
        )()

    def aggregate(self, sources):
        value, other = self.expression(sources, 1), self.column(sources)
        return self.random.choice(
            [
                f"sum({value})",
                "count(*)",
                f"count(distinct {value})",
                f"max({value}) filter (where {other} > 0)",
                f"list({value} order by {other}, {value})[1]",
            ]
        )

    def star(self, sources):
        alias = self.random.choice(list(sources))
        name = self.random.choice(sources[alias])
        modifier = self.random.choice(
            [
                "",
                "",
                f"exclude ({name})",
                f"rename ({name} as y)",
                f"replace ({self.column(sources)} as {name})",
            ]
        )
        return f"{self.random.choice(['*', f'{alias}.*'])} {modifier}"

    def select(self, depth, width=None):
        text, sources = self.from_clause(depth)
        names = self.random.sample(NAMES, width or self.random.randint(1, 4))
        late = {**sources, "": names}
        where = f" where {self.expression(late, 1)} > 0" if self.chance(0.25) else ""
        if self.chance(0.25):
            keys = [self.expression(sources, 1) for _ in names[1:]]
            items = [*keys, self.aggregate(sources)]
            ordinals = ", ".join(str(place + 1) for place in range(len(keys)))
            grouping = self.random.choice(
                ["all", ordinals, ", ".join(names[:-1]), f"rollup ({', '.join(keys)})"]
            )
            tail = f" group by {grouping}" if keys else ""
            tail += f" having {self.random.choice(names)} > 0" if self.chance(0.3) else ""
        else:
            items = [
                self.expression({**sources, "": names[:place]} if place else sources)
                for place in range(len(names))
            ]
            tail = ""
            if self.chance(0.2):
                call = self.random.choice(["rank()", f"sum({self.column(sources)})"])
                window = f"partition by {self.column(sources)} order by {self.column(sources)}"
                items[-1] = f"{call} over ({window})"
                tail = f" qualify {names[-1]} < 3" if self.chance(0.5) else ""
            elif self.chance(0.07):
                items[-1] = f"unnest(range({self.column(sources)}::int % 3))"
        items = [f"{item} as {name}" for item, name in zip(items, names, strict=True)]
        distinct = "distinct " if self.chance(0.12) else ""
        if width is None and "group" not in tail and self.chance(0.3):
            items.insert(self.random.randrange(2), self.star(sources))
            tail += " order by all limit 4" if self.chance(0.1) else ""
        elif self.chance(0.15):
            every = ", ".join(str(place + 1) for place in range(len(items)))
            tail += f" order by {self.column(late)} desc, {every} limit 4"
        return f"select {distinct}{', '.join(items)} from {text}{where}{tail}"
