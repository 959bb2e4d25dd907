"""Finds the refs, sources and columns that are known not to exist, and where a parse failed."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from ods_engine.features.ci.project_folder import broken_yaml
from ods_engine.features.editing.project_index import REFERABLE, YAML_SUFFIXES, ProjectIndex
from ods_engine.features.editing.workspace import Place, Query, Workspace, read_text
from ods_engine.project.jinja_tags import RefCall, refs_in
from ods_engine.sql.columns.mentions import named_columns
from ods_engine.utils.splices import Span, line_end, line_start, word_spans
from ods_engine.utils.wording import listed, near_matches

#: With another materialization, a table can have columns that its query lacks.
_PLAIN = (
    "table",
    "view",
    "incremental",
    "ephemeral",
    "materialized_view",
    "seed",
    "snapshot",
    "source",
)
_MAX_MISSES = 100
_FILE = re.compile(r"[\w./\\-]+\.(?:sql|py|ya?ml)\b")
_QUOTED = re.compile(r"""['"`](\w+)['"`]""")
_ALTERS = re.compile(r"\balter\b", re.IGNORECASE)


class Diagnostic(NamedTuple):
    """A problem at one place in a file."""

    span: Span
    code: str
    message: str
    #: A warning rests on what the warehouse last showed, or concerns a later build.
    severity: Literal["error", "warning"] = "error"


@lru_cache(maxsize=1)
def place_of_problem(index: ProjectIndex) -> Place | None:
    """Where in the saved files dbt's parse failed, if it did and that shows."""
    message = index.problem.message if index.problem else ""
    if "Syntax error" in message and (broken := broken_yaml(index.root)):
        text = read_text(broken[0])
        start = sum(map(len, text.splitlines(keepends=True)[: broken[1] - 1]))
        return Place(broken[0], (start, line_end(text, start)))
    for name in _FILE.findall(message):
        for path in (each for each in index.own_files if each.as_posix().endswith(f"/{name}")):
            text, words = read_text(path), reversed(_QUOTED.findall(message))
            spans = (span for word in words for span in word_spans(word, text))
            return Place(path, next(spans, (0, line_end(text, 0))))
    return None


def unknown_refs(workspace: Workspace, path: Path) -> Iterator[Diagnostic]:
    """Checks each `ref` and `source` but those that dbt has passed, as in a branch that is off."""
    index, text, project = workspace.index, workspace.read(path), workspace.project
    parsed = [node.code for node in index.nodes_in(path) if node.code]
    accepted = "".join(parsed or ([] if index.problem else [read_text(path)]))
    packages = {None, *(node.package_name for nodes in index.by_name.values() for node in nodes)}
    for call in _calls(workspace, path) if project.nodes else ():
        if index.referred(call) or text[slice(*call.span)] in accepted:
            continue
        if call.function == "source":
            name, what = f"{call.owner}.{call.name}", "source"
            names = [project.label(node) for node in project.of_kind("source")]
        elif call.owner in packages and not (index.problem and _has_file(workspace, call.name)):
            name = f"{call.name} v{call.version}" if call.version else call.name
            what = "model, seed or snapshot"
            names = [node.name for node in project.of_kind(*REFERABLE)]
        else:
            continue
        message = f"The project has no {what} `{name}`.{_suggestion(name, names)}"
        yield Diagnostic(call.name_span, f"unknown-{call.function}", message)


def _calls(workspace: Workspace, path: Path) -> Iterator[RefCall]:
    """The refs and sources of a file, without those in a comment or in a description's prose."""
    text = workspace.read(path)
    if path.suffix == ".sql":
        yield from refs_in(text)
        return
    tree = workspace.yaml(path).walk() if path.suffix in YAML_SUFFIXES else ()
    prose = list(filter(None, (each.get("description") for each in tree)))
    for call in refs_in(text, anywhere=True):
        start = call.span[0]
        is_comment = "#" in text[line_start(text, start) : start]
        if not is_comment and not any(each.start <= start < each.end for each in prose):
            yield call


def unknown_columns(workspace: Workspace, query: Query) -> Iterator[Diagnostic]:
    """Checks each column that a query names, where all that it could come from is known."""
    datasets = workspace.graph.datasets
    for span, (name, tables) in islice(query.mentions.misses.items(), _MAX_MISSES):
        known = [c.name for each in query.mentions.scopes[span] for c in named_columns(each)]
        severity = _severity(workspace, tables)
        # With no column in sight, the `from` is still to be typed.
        if known and severity:
            where = listed(sorted(datasets[key].name for key in tables), 3)
            where = f"of {where}" if where else "here"
            when = ", as ODS last saw it" if severity == "warning" else ""
            message = f"`{name}` is not a column {where}{when}.{_suggestion(name, known)}"
            yield Diagnostic(query.map.place(span), "unknown-column", message, severity)


def _severity(workspace: Workspace, tables: frozenset[str]) -> Literal["error", "warning"] | None:
    """An error if the project's files say which columns the tables have. None if nothing does."""
    index, pending, is_listed = workspace.index, list(tables), not workspace.graph.dialect
    for key in pending:
        dataset = workspace.graph.datasets.get(key)
        node = dataset and dataset.node
        if not dataset or not node or dataset.is_opaque or node.materialized not in _PLAIN:
            return None
        hooks = [*node.hooks, *(each.code for each in index.own_macros(node.hooks))]
        if any(map(_ALTERS.search, hooks)):
            return None
        is_listed |= (node.kind == "source" and not dataset.mirrors) or index.is_introspective(node)
        above = {table for each in dataset.outputs for table, _ in each.starred_from}
        pending += {*above, *filter(None, [dataset.mirrors])}.difference(pending)
    return "warning" if is_listed else "error"


def _has_file(workspace: Workspace, name: str) -> bool:
    return any(path.stem == name for path in workspace.index.own_files)


def _suggestion(name: str, names: list[str]) -> str:
    close = near_matches(name, names)
    return f" Did you mean {close[0]}?" if close else ""
