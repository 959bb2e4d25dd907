"""What a model can read that its compiled SQL doesn't show: Jinja, hooks and other branches."""

import re
from collections import defaultdict
from typing import NamedTuple

from ods_engine.project.graph import Project
from ods_engine.project.jinja_reach import dbt_packages, strings_in
from ods_engine.project.node import Node
from ods_engine.sql.statements import hook_statements

_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
#: `execute` alone is Jinja's flag, so the adapter's method is one word here.
_WORD = re.compile(r"adapter\.execute\b|\w+")
_QUERY_CALLS = {"run_query", "statement", "load_result", "adapter.execute"}
_LISTING_CALLS = {
    *("get_columns_in_relation", "get_columns_in_query", "get_missing_columns"),
    *("get_column_schema_from_query", "get_columns_in_select_sql"),
}
#: Config whose text never reaches the warehouse as a column's name.
_PROSE = {
    *("access", "alias", "database", "description", "docs", "grants", "group", "materialized"),
    *("meta", "on_configuration_change", "on_schema_change", "schema", "tags"),
}
_REPLACED_WHOLE = ("table", "view", "ephemeral", "materialized_view", "dynamic_table")


class HiddenReads(NamedTuple):
    """The ways in which one model can depend on more than its compiled SQL shows."""

    #: It runs a query while compiling, so any change can alter its SQL.
    queries: bool = False
    #: It lists a relation's columns while compiling.
    lists_columns: bool = False
    #: A hook can read or change anything.
    has_hook: bool = False
    #: Each run adds to what earlier runs left.
    accumulates: bool = False
    #: Its config in lower case. For such a model also its code: the other branch is in there.
    text: str = ""

    def may_mention(self, column: str) -> bool:
        """Says whether a column's name occurs in its config or its uncompiled code."""
        return bool(re.search(rf"(?<!\w){re.escape(column.lower())}(?!\w)", self.text))


class HiddenReadFinder:
    """Finds each model's `HiddenReads`. It goes by words alone, so it errs towards finding more."""

    def __init__(self, project: Project, dialect: str) -> None:
        self._dialect = dialect
        self._adapter = project.adapter
        self._macros: defaultdict[str, list[str]] = defaultdict(list)
        built_in = dbt_packages(project)
        for macro in project.macros.values():
            if macro.package not in built_in:
                # `default__star` is what a call to `star` ends up in.
                for name in {macro.name, macro.name.partition("__")[2] or macro.name}:
                    self._macros[name].append(macro.code)
        self._words: dict[str, set[str]] = {}
        self._found: dict[str, HiddenReads] = {}

    def of(self, node: Node | None) -> HiddenReads:
        """Gives a node's hidden reads. Only models and snapshots have any."""
        if node is None or node.kind not in ("model", "snapshot"):
            return HiddenReads()
        if node.id not in self._found:
            texts, words = self._follow(node.code)
            accumulates = _accumulates(node)
            config = {key: value for key, value in node.config.items() if key not in _PROSE}
            unseen = [*(texts if accumulates else ()), *self.macros_around(node)]
            self._found[node.id] = HiddenReads(
                queries=bool(words & _QUERY_CALLS),
                lists_columns=bool(words & _LISTING_CALLS),
                has_hook=any(
                    hook_statements(_JINJA.sub("x", hook), self._dialect) for hook in node.hooks
                ),
                accumulates=accumulates,
                text="\n".join([*unseen, *strings_in(config)]).lower(),
            )
        return self._found[node.id]

    def macros_around(self, node: Node) -> list[str]:
        """The code of the project's macros that run with a node, outside its compiled SQL."""
        names = [f"materialization_{node.materialized}_{to}" for to in (self._adapter, "default")]
        names.append(f"get_incremental_{node.config.get('incremental_strategy')}_sql")
        starts = ["{{ " + " ".join(names) + " }}", *node.hooks]
        starts += [node.code] if _accumulates(node) else []
        return sorted(self._follow("\n".join(starts))[0][1:])

    def _follow(self, code: str) -> tuple[list[str], set[str]]:
        """The code with every macro that it can reach, and the words in their Jinja."""
        texts, words = [code], set[str]()
        for text in texts:
            if text not in self._words:
                jinja = " ".join(_JINJA.findall(_COMMENT.sub("", text)))
                self._words[text] = set(_WORD.findall(jinja))
            new = self._words[text] - words
            words |= new
            texts += (macro for word in new for macro in self._macros.get(word, ()))
        return texts, words


def _accumulates(node: Node) -> bool:
    """So may any materialization that we don't know."""
    if node.materialized == "incremental":
        return node.config.get("full_refresh") is not True
    return node.kind != "seed" and node.materialized not in _REPLACED_WHOLE
