"""Finds the project's nodes under the names that a warehouse records."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache

from ods_engine.features.usage.own_queries import OwnQueries
from ods_engine.project.graph import Project
from ods_engine.sql.columns.model import TableColumns
from ods_engine.sql.names import TableName

#: PostgreSQL's. dbt cuts a model's name to fit a suffix within it.
_MAX_NAME_CHARS = 63


class Relations:
    """An index of the project's nodes by relation name. Names must be given in lower case."""

    def __init__(self, project: Project, columns: Mapping[str, TableColumns | None]) -> None:
        self.project = project
        self.columns = columns
        self.own_queries = OwnQueries(project)
        nodes = project.of_kind("source", "seed", "model", "snapshot")
        self.ids = tuple(node.id for node in nodes)
        self._by_suffix: dict[TableName, list[str]] = {}
        self._by_name: defaultdict[TableName, list[str]] = defaultdict(list)
        #: For each view, the tables that it ends up reading.
        self._bases: dict[str, set[str]] = {}
        for node in nodes:
            name = tuple(part.lower() for part in node.relation or ())
            if name:
                self._by_name[name].append(node.id)
            for start in range(len(name)):
                self._by_suffix.setdefault(name[start:], []).append(node.id)
            if node.materialized in ("view", "ephemeral"):
                self._bases[node.id] = self.bases(node.parents)
        self._wildcards = [name for name in self._by_name if name[-1].endswith("*")]
        self.find = lru_cache(maxsize=1 << 14)(self._find)

    def _find(self, name: TableName) -> tuple[str, ...]:
        """A short name stands for each relation that it could be: the search path is unknown."""
        if not name:
            return ()
        # An adapter with no database names a relation by its last two parts.
        found = self._by_suffix.get(name) or self._by_name.get(name[-2:], [])
        patterns = self._by_name if name[-1].endswith("*") else self._wildcards
        shards = (self._by_name[each] for each in patterns if _share_shards(each, name))
        return tuple(dict.fromkeys([*found, *(key for keys in shards for key in keys)]))

    def is_built(self, name: TableName) -> bool:
        """Whether the project builds it, or makes it on the way, in any schema."""
        if name and "__dbt_" in name[-1]:
            model = name[-1].rpartition("__dbt_")[0]
            return self.has_namesake((model,)) or len(name[-1]) == _MAX_NAME_CHARS
        return len(name) > 1 and any(not key.startswith("source.") for key in self.find(name))

    def has_namesake(self, name: TableName) -> bool:
        """Tells whether the project has a relation with the same last name, in any schema."""
        return name[-1:] in self._by_suffix

    def bases(self, nodes: Collection[str]) -> set[str]:
        """Replaces each view among these nodes with the tables that it ends up reading."""
        return {base for key in nodes for base in self._bases.get(key, (key,))}

    def views_over(self, tables: Collection[str]) -> list[str]:
        """The views that a query may have gone through to reach these tables."""
        return [key for key, bases in self._bases.items() if not bases.isdisjoint(tables)]


def _share_shards(ours: TableName, theirs: TableName) -> bool:
    """BigQuery's `events_*` reads each table whose name starts so."""
    if ours[-len(theirs) : -1] != theirs[:-1]:
        return False
    pairs = ((ours[-1], theirs[-1]), (theirs[-1], ours[-1]))
    return any(star.endswith("*") and other.startswith(star[:-1]) for star, other in pairs)
