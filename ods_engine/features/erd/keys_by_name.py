"""Guesses keys and references from names such as `id` and `customer_id`."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ods_engine.project.node import Node

#: A layer's prefix, and a source's in `stg_shop__orders`.
_PREFIX = re.compile(r"^(.*__|(stg|int|dim|fct|fact|raw|base|src)_)")
_PLURALS = (("ies", "y"), ("es", ""), ("s", ""))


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
