"""Tests as YAML, in the syntax of the dbt that wrote the manifest."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import yaml
from sqlglot import exp

from ods_engine.features.erd.declared_keys import DeclaredKeys
from ods_engine.lineage.graph import LineageGraph
from ods_engine.project.node import Node
from ods_engine.sql.columns.dialects import reserved_words, rules_for

_DATA_TESTS_SINCE = (1, 8)
_ARGUMENTS_SINCE = (1, 10, 8)


class _Indented(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


class Snippets:
    """Writes the YAML of suggested tests, and says which file it belongs in."""

    def __init__(self, graph: LineageGraph, claims: DeclaredKeys) -> None:
        self._project = graph.project
        self._dialect = graph.dialect
        self._claims = claims
        #: By node and column: what its tests check.
        self._tested: defaultdict[tuple[str, ...], set[tuple[str, str | None]]] = defaultdict(set)
        for each in claims.all:
            if each.basis == "tested":
                self._tested[each.node, *each.columns].add((each.kind, each.to))
        numbers = re.findall(r"\d+", graph.project.dbt_version)[:3]
        self._version = tuple(map(int, numbers)) or _ARGUMENTS_SINCE
        self._reserved = reserved_words(graph.dialect)

    def file(self, entity: str) -> str:
        """The file that describes it, or a new one beside it. A package's starts `package://`."""
        node = self._project.nodes[entity]
        patch = str(node.patch_path or "").partition("://")[2].replace("\\", "/")
        beside = str(PurePosixPath(node.file).with_suffix(".yml"))
        path = node.file if node.kind == "source" else patch or beside
        package = node.package_name
        return path if package == self._project.name else f"{package}://{path}"

    def relationship(self, entity: str, column: str, to: str, field: str) -> str:
        """Writes a `relationships` test from one column to another entity's."""
        is_quoted = self._needs_quotes(field)
        spelled = exp.to_identifier(field, True).sql(self._dialect) if is_quoted else field.lower()
        arguments = {"to": self._call(self._project.nodes[to]), "field": spelled}
        body = {"arguments": arguments} if self._version >= _ARGUMENTS_SINCE else arguments
        return self.tests(entity, column, [{"relationships": body}])

    def tests(self, entity: str, column: str, tests: Sequence[object]) -> str:
        """Writes the YAML that gives one column these tests."""
        key = "data_tests" if self._version >= _DATA_TESTS_SINCE else "tests"
        document = self.document(entity, column, {key: list(tests)})
        text = yaml.dump(document, Dumper=_Indented, sort_keys=False, allow_unicode=True, width=999)
        # dbt refuses both spellings on one column, and the manifest doesn't say which it has.
        if key == "data_tests" and self._tested[entity, column]:
            return text.replace(" data_tests:\n", " data_tests:  # or add to its `tests:` list\n")
        return text

    def document(self, entity: str, column: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the YAML document that adds some fields to one column's entry."""
        node = self._project.nodes[entity]
        entry = {**self._column_entry(node, column), **fields}
        table: dict[str, Any] = {"name": node.name, "columns": [entry]}
        if node.kind == "source":
            table = {"name": node.source_name, "tables": [table]}
        elif (version := node.version) is not None and not self._is_shared(node, column):
            # A version's entry for a column replaces the model's, and a contract needs its type.
            if data_type := self._declared(node, column).get("data_type"):
                entry = {"name": entry["name"], "data_type": data_type} | entry
            table = {"name": node.name, "versions": [{"v": version, "columns": [entry]}]}
        return {f"{node.kind}s": [table]}

    def _is_shared(self, node: Node, column: str) -> bool:
        """Whether every version describes and tests the column alike."""
        versions = [
            other
            for other in self._project.of_kind("model")
            if other.id.startswith(f"model.{node.package_name}.{node.name}.")
        ]
        declared = self._declared(node, column)
        return bool(declared) and all(
            self._declared(other, column) == declared
            and self._tested[other.id, column] == self._tested[node.id, column]
            for other in versions
        )

    def _declared(self, node: Node, column: str) -> Mapping[str, Any]:
        entries = node.columns.values()
        return next((each for each in entries if self._claims.declared_name(each) == column), {})

    def _column_entry(self, node: Node, column: str) -> dict[str, Any]:
        """As the project already spells it, where that works in SQL."""
        needs_quotes = self._needs_quotes(column)
        if declared := self._declared(node, column):
            name = str(declared["name"])
            quote = declared.get("quote") or (needs_quotes and name[:1] not in '"`[')
            return {"name": name, "quote": True} if quote else {"name": name}
        return {"name": column, "quote": True} if needs_quotes else {"name": column.lower()}

    def _needs_quotes(self, column: str) -> bool:
        is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", column)
        is_folded = rules_for(self._dialect).fold(column, quoted=False) == column
        return not (is_plain and is_folded) or column.lower() in self._reserved

    def _call(self, node: Node) -> str:
        if node.kind == "source":
            return f"source({node.source_name!r}, {node.name!r})"
        package, version = node.package_name, node.version
        arguments = [
            *([repr(package)] if package != self._project.name else []),
            repr(node.name),
            *([f"v={version!r}"] if version is not None else []),
        ]
        return f"ref({', '.join(arguments)})"
