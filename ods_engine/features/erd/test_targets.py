"""Finds the node that a test or a constraint names."""

import re
from collections import defaultdict

from ods_engine.project.graph import Project
from ods_engine.project.node import Node
from ods_engine.sql.names import TableName, parse_table_name

_CALL = re.compile(r"\b(ref|source)\s*\(([^()]*)\)")
_VERSION = re.compile(r""",\s*(?:v|version)\s*=\s*['"]?([^'",\s]+)['"]?""")
_TEXT = re.compile(r"""['"]([^'"]+)['"]""")


class Targets:
    """Looks up nodes by `ref`, `source`, id or relation name."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._by_name: defaultdict[tuple[str, ...], list[Node]] = defaultdict(list)
        self._by_suffix: defaultdict[TableName, list[Node]] = defaultdict(list)
        for node in project.of_kind("model", "seed", "snapshot", "source"):
            if node.kind == "source":
                self._by_name["source", node.source_name, node.name].append(node)
            else:
                self._by_name["ref", node.name].append(node)
                self._by_name["ref", node.package_name, node.name].append(node)
            relation = node.relation or ()
            for start in range(len(relation)):
                self._by_suffix[relation[start:]].append(node)

    def subject(self, test: Node, model_argument: str) -> Node | None:
        """Finds the node that a test is on."""
        attached = self._project.nodes.get(test.attached_node or "")
        return attached or self.find(model_argument, test)

    def referenced(self, test: Node, subject: Node, to_argument: str) -> Node | None:
        """Finds the node that a `relationships` test points to.

        Where a var or a macro gives the table, it is the test's other parent.
        """
        others = [self._project.nodes.get(key) for key in test.parents if key != subject.id]
        is_computed = "(" in to_argument and len(others) == 1
        return self.find(to_argument, test) or (others[0] if is_computed else None)

    def find(self, text: str, asker: Node) -> Node | None:
        """Finds the node that a `ref`, a `source`, an id or a relation names.

        None unless one fits.
        """
        if text in self._project.nodes:
            return self._project.nodes[text]
        if re.fullmatch(r"[{\s]*this[}\s]*", text):
            return self._project.nodes.get(asker.attached_node or asker.id)
        if call := _CALL.search(text):
            version = _VERSION.search(call[2])
            named = self._by_name.get((call[1], *_TEXT.findall(_VERSION.sub("", call[2]))), [])
            nodes = [node for node in named if _is_version(node, version and version[1])]
        else:
            nodes = self._by_suffix.get(parse_table_name(text, self._project.dialect) or (), [])
            if len({node.relation for node in nodes}) == 1:
                # A seed that is also a source is one table.
                nodes = [node for node in nodes if node.kind != "source"] or nodes[:1]
        nodes = [node for node in nodes if node.id in asker.parents] or nodes
        return nodes[0] if len(nodes) == 1 else None


def _is_version(node: Node, wanted: str | None) -> bool:
    raw = node.manifest_entry
    return str(raw.get("version")) == (wanted or str(raw.get("latest_version")))
