"""What happens to a history before one build."""

from dataclasses import dataclass, field

from tests.generated.nodes import Group

#: By name, what is done by hand to a relation. Each leaves unique ids unique.
HARMS = {
    "drop": "drop {kind} if exists {relation} cascade",
    "tamper": "delete from {relation} where id % 2 = 1",
    "update": "update {relation} set id = id + (select max(id) from {relation}) where id % 2 = 1",
}


@dataclass
class Step:
    group: Group
    #: The names of what happened, for reports.
    events: list[str] = field(default_factory=list)
    #: Files to write; None deletes one.
    files: dict[str, str | None] = field(default_factory=dict)
    sql: list[str] = field(default_factory=list)
    #: (harm, schema, name), for relations that may not exist.
    harms: list[tuple[str, str, str]] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)

    @property
    def changes_something(self):
        return bool(self.files or self.sql or self.harms)

    def harm(self, how, schema, name):
        self.harms.append((how, schema, name))
        self.events.append(how)

    def harmful_sql(self, kinds):
        """`kinds` has the type of each relation that exists, by (schema, name)."""
        for how, schema, name in self.harms:
            kind = kinds.get((schema, name), "").removeprefix("BASE ")
            if kind == "TABLE" or (kind and how == "drop"):
                yield HARMS[how].format(kind=kind, relation=f"{schema}.{name}")
