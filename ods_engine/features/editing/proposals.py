"""Puts the faults that lineage can't mend to a language model, and checks what it proposes."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ods_engine.features.ci.project_folder import code_paths
from ods_engine.features.ci.rules import Rule
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.project_index import YAML_SUFFIXES
from ods_engine.features.editing.proposal_limits import sql_objection, yaml_objection
from ods_engine.features.editing.repairs import Fault, Repair
from ods_engine.features.editing.unknown_names import place_of_problem, unknown_columns
from ods_engine.features.editing.workspace import Workspace
from ods_engine.features.editing.yaml_columns import yaml_entries
from ods_engine.project.node import Node
from ods_engine.redaction import HIDDEN
from ods_engine.results.review import ReviewReport
from ods_engine.utils.splices import line_start, splices_between

MAX_FAULTS = 10
MAX_FILE_CHARS = 20_000
_REFUSED_WARNINGS = (Rule.MISSING_COLUMN.code, Rule.TEST_ORPHANED.code)


class _RefusedError(Exception):
    """Says why a proposal is not offered."""


class Replacement(NamedTuple):
    """New text for the one place where a file has `old`. The path is from the project's folder."""

    file: str
    old: str
    new: str


class RepairTask:
    """The faults in a project's code that remain after lineage has done what it can."""

    def __init__(self, repair: Repair, review: Callable[[Change], ReviewReport]) -> None:
        self._repair, self._review, self._start = repair, review, repair.change
        self._workspace = repair.change.workspace
        self._index = self._workspace.index
        self.faults = [each for each in repair.unsettled if each.is_in_code][:MAX_FAULTS]
        #: The change and the review of the proposal that passed, and the faults that it is for.
        self.accepted: tuple[Change, ReviewReport, list[Fault]] | None = None

    def describe(self) -> str:
        """Words the faults, with the code at fault and the columns that it can read."""
        parts = [f"The warehouse is {self._workspace.project.adapter}."]
        parts += (f"Fault: {each.message}" for each in self.faults)
        for fault in self.faults:
            if fault.node:
                parts += self._context(fault.node)
            else:
                parts += map(self._file, self._files(fault))
        return "\n\n".join(dict.fromkeys(parts))

    def check(self, replacements: Sequence[Replacement]) -> str | None:
        """Says why a proposal is refused. If it isn't, it is kept in `accepted`."""
        try:
            self.accepted = self._checked(self._edited(replacements))
        except _RefusedError as refusal:
            return str(refusal)
        return None

    def _edited(self, replacements: Sequence[Replacement]) -> dict[Path, str]:
        """The new text of each file that they change."""
        allowed, texts = self._allowed_files(), dict[Path, str]()
        in_reach = {path for fault in self.faults for path in self._files(fault)}
        for file, old, new in replacements:
            if (path := allowed.get(file.removeprefix("./"))) is None:
                raise _RefusedError(f"`{file}` is not one of the project's models or YAML files")
            if path not in in_reach:
                raise _RefusedError(f"`{file}` is neither what failed, nor anything above it")
            text = texts.get(path, self._start.text(path))
            if "\r\n" in text:
                old, new = (re.sub(r"\r?\n", "\r\n", each) for each in (old, new))
            if not old or text.count(old) != 1:
                raise _RefusedError(f"`old` must occur exactly once in `{file}`")
            if HIDDEN in new:
                raise _RefusedError(f"`new` can't hold `{HIDDEN}`")
            texts[path] = text.replace(old, new)
        return {path: text for path, text in texts.items() if text != self._start.text(path)}

    def _checked(self, texts: dict[Path, str]) -> tuple[Change, ReviewReport, list[Fault]]:
        if not texts:
            raise _RefusedError("it changes nothing")
        change = self._start.copy()
        for path, text in texts.items():
            objection = sql_objection if path.suffix == ".sql" else yaml_objection
            if why := objection(self._start.text(path), text):
                raise _RefusedError(why)
            change.splices[path] = set(splices_between(self._workspace.read(path), text))
        mended = [each for each in self.faults if texts.keys() & self._files(each)]
        failed = [each.node for each in mended if each.node]
        after = self._repair.after(change)
        edited = [node for path in texts for node in self._index.nodes_in(path)]
        for node in (*edited, *failed):
            if why := next(_faults(after, node), None):
                raise _RefusedError(why)
        review = self._review(change)
        for each in review.findings:
            if each.severity == "error" or each.code in _REFUSED_WARNINGS:
                raise _RefusedError(f"the review refuses it: {each.message}")
        if failed and review.outcome == "unchanged":
            raise _RefusedError("it changes nothing that dbt runs")
        before = self._repair.after(self._start)
        for key in (each.id for each in edited if each.id in after.graph.datasets):
            lost = {*(before.columns(key) or ())} - {*(after.columns(key) or ())}
            if lost and review.outcome == "unknown":
                raise _RefusedError(f"it drops `{min(lost)}`, and ODS can't tell what reads that")
        return change, review, mended

    def _allowed_files(self) -> dict[str, Path]:
        folders = code_paths(self._index.root, "model")
        return {
            self._start.show(path): path
            for path in self._index.own_files[1:]
            if path.suffix in YAML_SUFFIXES
            or (path.suffix == ".sql" and {*folders} & {*path.parents})
            if path.resolve().is_relative_to(self._index.root)
        }

    def _files(self, fault: Fault) -> list[Path]:
        """Those in which the cause may be."""
        if fault.node is None:
            place = place_of_problem(self._index)
            return [place.path] if place and place.path in self._allowed_files().values() else []
        nodes, project = [fault.node], self._workspace.project
        for node in nodes:
            nodes += (
                project.nodes[k] for k in node.parents if project.nodes.get(k, node) not in nodes
            )
        return [p for n in nodes for p in (self._index.path(n), self._index.yaml_path(n)) if p]

    def _context(self, node: Node) -> Iterator[str]:
        workspace, index = self._workspace, self._index
        if index.path(node).suffix == ".sql":
            yield self._file(index.path(node))
        after, nodes = self._repair.after(self._start), workspace.project.nodes
        subjects = [nodes.get(node.attached_node or "", node)]
        subjects += (nodes[key] for key in node.parents if node.is_test)
        for each in subjects:
            if (path := index.yaml_path(each)) is None:
                continue
            text = after.read(path)
            # Only its own entry, since a unit test beside it has rows.
            for described, entry in yaml_entries(after, path):
                if each in described:
                    part = text[line_start(text, entry.start) : entry.end]
                    yield f"Part of the file {self._start.show(path)}:\n{part[:MAX_FILE_CHARS]}"
        for key in node.parents:
            if columns := key in workspace.graph.datasets and after.columns(key):
                names = ", ".join(f"{name} {kind or ''}".strip() for name, kind in columns.items())
                yield f"Columns of {workspace.graph.datasets[key].name}: {names}"

    def _file(self, path: Path) -> str:
        text = self._start.text(path)
        text = text if path.suffix == ".sql" else text.partition("unit_tests")[0]
        return f"The file {self._start.show(path)}:\n{text[:MAX_FILE_CHARS]}"


def _faults(workspace: Workspace, node: Node) -> Iterator[str]:
    """What is wrong with a node's SQL, as far as that shows without the warehouse."""
    index, queries = workspace.index, workspace.queries(node)
    has_sql = index.path(node).suffix == ".sql" and not node.test_metadata
    # Where the project doesn't parse, nothing renders until the review has parsed it.
    if has_sql and not queries and index.problem is None:
        yield f"ODS can't check {node.name}, since it doesn't render without the warehouse"
    for query in queries:
        yield from (f"in {node.name}, {each.message}" for each in unknown_columns(workspace, query))
        if query.mentions.problem:
            yield f"ODS can't check {node.name}: {query.mentions.problem}"
