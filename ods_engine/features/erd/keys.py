"""Each table's keys: those that its tests, constraints and config give, and guesses by name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ods_engine.features.erd.declared_keys import DeclaredKey, DeclaredKeys
from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.results.erd import Key

#: A layer's prefix, and a source's in `stg_shop__orders`.
_PREFIX = re.compile(r"^(.*__|(stg|int|dim|fct|fact|raw|base|src)_)")
#: What makes a key, the strongest first.
_CONSTRAINT, _CONFIG, _NEVER_NULL, _COMBINATION, _NULLABLE_COLUMN = range(5)
_PLURALS = (("ies", "y"), ("es", ""), ("s", ""))


def known_keys(project: Project) -> dict[str, list[Key]]:
    """Gives each node's keys by its id, best first, from the manifest alone.

    A node with no key is left out.
    """
    stated = by_node(DeclaredKeys(project).all)
    return {node: keys for node, claims in stated.items() if (keys := TableKeys(claims).all)}


def by_node(claims: Iterable[DeclaredKey]) -> defaultdict[str, list[DeclaredKey]]:
    """Groups statements by the node that they are about."""
    grouped: defaultdict[str, list[DeclaredKey]] = defaultdict(list)
    for claim in claims:
        grouped[claim.node].append(claim)
    return grouped


class TableKeys:
    """One table's proven keys, best first, and the columns that are never null."""

    def __init__(self, claims: Sequence[DeclaredKey]) -> None:
        proofs = [claim for claim in claims if claim.is_proof]
        self._null_checks = [claim for claim in proofs if claim.kind == "not_null"]
        constrained = [c for c in proofs if c.kind == "primary_key" and not c.is_config]
        self.not_null = {name for c in (*self._null_checks, *constrained) for name in c.columns}
        groups: defaultdict[frozenset[str], list[DeclaredKey]] = defaultdict(list)
        for claim in proofs:
            if claim.kind in ("primary_key", "unique"):
                groups[frozenset(claim.columns)].append(claim)
        ranked = sorted(groups.values(), key=self._rank)
        self.all = [self._key(group) for group in ranked]
        # One column that may be null doesn't identify every row.
        has_primary = ranked and self._rank(ranked[0])[0] != _NULLABLE_COLUMN
        self.primary = self.all[0] if has_primary else None

    def covered_by(self, columns: Iterable[str]) -> bool:
        """Whether no two rows agree in all these columns."""
        given = set(columns)
        return any(given.issuperset(key.columns) for key in self.all)

    def _rank(self, group: list[DeclaredKey]) -> tuple[int, int, tuple[str, ...]]:
        columns = group[0].columns
        if declared := [claim.is_config for claim in group if claim.kind == "primary_key"]:
            strength = _CONFIG if all(declared) else _CONSTRAINT
        elif self.not_null.issuperset(columns):
            strength = _NEVER_NULL
        else:
            strength = _COMBINATION if len(columns) > 1 else _NULLABLE_COLUMN
        return strength, len(columns), columns

    def _key(self, group: list[DeclaredKey]) -> Key:
        columns = list(dict.fromkeys(group[0].columns))
        never_null = self.not_null.issuperset(columns)
        checks = [c for c in self._null_checks if never_null and set(c.columns) & set(columns)]
        return Key(
            columns=columns,
            basis="declared" if any(claim.basis == "declared" for claim in group) else "tested",
            evidence=sorted({claim.evidence for claim in (*group, *checks)}),
            never_null=never_null,
        )


def _own_id_names(node: Node) -> list[str]:
    """`order_id` and the like, for a table of orders."""
    stem = _PREFIX.sub("", node.name.lower())
    singulars = [stem.removesuffix(old) + new for old, new in _PLURALS if stem.endswith(old)]
    return [f"{name}_id" for name in (*singulars, stem)]


def guess_key(node: Node, columns: Iterable[str]) -> str | None:
    """Picks the column that is named like the table's key, if there is one."""
    by_lower = {column.lower(): column for column in columns}
    return next((by_lower[n] for n in ("id", *_own_id_names(node)) if n in by_lower), None)


class KeysByName:
    """Finds the key that a column's name seems to refer to."""

    def __init__(self, keys: Iterable[tuple[Node, str]]) -> None:
        """`keys` are the tables' one-column keys."""
        self._namesakes: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._others: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for node, column in keys:
            own = _own_id_names(node)
            for name in own if column.lower() == "id" else [column.lower()]:
                (self._namesakes if name in own else self._others)[name].append((node.id, column))

    def meant_by(self, column: str) -> list[tuple[str, str]]:
        """Lists each (table, key) that a column could mean.

        `customer_id` means `customers` before another table with that key.
        """
        name = column.lower()
        if not name.endswith("_id"):
            return []
        return self._namesakes.get(name) or self._others.get(name, [])
