"""What a model can read that its compiled SQL doesn't show: Jinja, hooks and other branches."""

import re
from collections import defaultdict
from typing import NamedTuple

from ods_engine.planning.templates import strings_in
from ods_engine.project.graph import Node, Project
from ods_engine.sql.reads import hook_statements

_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)
_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_WORD = re.compile(r"\w+")
_QUERY_CALLS = {"run_query", "statement", "load_result"}
_LISTING_CALLS = {"get_columns_in_relation", "get_columns_in_query", "get_missing_columns"}
_DBT_PACKAGES = ("dbt", "dbt_postgres", "dbt_spark")


class HiddenReads(NamedTuple):
    #: It runs a query while compiling, so any change can alter its SQL.
    queries: bool = False
    #: It lists a relation's columns while compiling.
    lists_columns: bool = False
    #: A hook can read or change anything.
    has_hook: bool = False
    #: Each run adds to what earlier runs left.
    accumulates: bool = False
    #: For such a model, its code and config in lower case: the other branch is in there.
    text: str = ""

    def may_mention(self, column: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(column.lower())}(?!\w)", self.text))


class HiddenReadFinder:
    """Goes by words alone, and so errs towards finding more."""

    def __init__(self, project: Project, dialect: str) -> None:
        self._dialect = dialect
        self._macros: defaultdict[str, list[str]] = defaultdict(list)
        for macro in project.macros.values():
            if macro.package not in (*_DBT_PACKAGES, f"dbt_{project.adapter}"):
                # `default__star` is what a call to `star` ends up in.
                for name in {macro.name, macro.name.partition("__")[2] or macro.name}:
                    self._macros[name].append(macro.code)
        self._words: dict[str, set[str]] = {}
        self._found: dict[str, HiddenReads] = {}

    def of(self, node: Node | None) -> HiddenReads:
        if node is None or node.kind not in ("model", "snapshot"):
            return HiddenReads()
        if node.id not in self._found:
            texts, words = self._follow(node.code)
            accumulates = node.has_branches or node.kind == "snapshot"
            self._found[node.id] = HiddenReads(
                queries=bool(words & _QUERY_CALLS),
                lists_columns=bool(words & _LISTING_CALLS),
                has_hook=any(
                    hook_statements(_JINJA.sub("x", hook), self._dialect) for hook in node.hooks
                ),
                accumulates=accumulates,
                text="\n".join([*texts, *strings_in(node.config)]).lower() if accumulates else "",
            )
        return self._found[node.id]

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
