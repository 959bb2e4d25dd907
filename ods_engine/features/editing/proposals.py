"""Puts the faults that lineage can't mend to a language model, and checks what it proposes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ods_engine.features.ci.project_folder import code_paths
from ods_engine.features.ci.rules import Rule
from ods_engine.features.editing.change import Change
from ods_engine.features.editing.project_index import YAML_SUFFIXES
from ods_engine.features.editing.repairs import Fault, Repair
from ods_engine.features.editing.unknown_names import unknown_columns
from ods_engine.features.editing.workspace import Workspace
from ods_engine.features.editing.yaml_columns import yaml_entries
from ods_engine.project.jinja_tags import tags_in
from ods_engine.project.node import Node
from ods_engine.redaction import HIDDEN
from ods_engine.results.review import ReviewReport
from ods_engine.utils.splices import line_start, splices_between

MAX_FAULTS = 10
MAX_FILE_CHARS = 20_000
_PLAIN_REF = re.compile(r"""\{\{\s*(ref|source)\((\s*['"][\w.]+['"]\s*,?){1,2}\)\s*\}\}""")
#: What makes dbt run something more, or check something less.
_SETTINGS = re.compile(
    r"hook|sql_header|grants|env_var|\bvar\s*\(|enabled|severity|_if\b|where\s*:"
)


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
            parts += (
                self._context(fault.node) if fault.node else map(self._file, self._files(fault))
            )
        return "\n\n".join(dict.fromkeys(parts))

    def check(self, replacements: Sequence[Replacement]) -> str | None:
        """Says why a proposal is refused. If it isn't, it is kept in `accepted`."""
        texts = {path: self._start.text(path) for path in self._start.paths}
        allowed, touched = self._allowed_files(), set()
        for file, old, new in replacements:
            if (path := allowed.get(file.removeprefix("./"))) is None:
                return f"`{file}` is not one of the project's models or YAML files"
            text = texts.get(path, self._workspace.read(path))
            old, new = (
                each.replace("\n", "\r\n") if "\r\n" in text else each for each in (old, new)
            )
            if not old or text.count(old) != 1:
                return f"`old` must occur exactly once in `{file}`"
            texts[path] = text.replace(old, new)
            touched.add(path)
            if not _settings_in(texts[path]) <= _settings_in(text) or HIDDEN in new:
                return "a repair may add no hook, no setting, and no Jinja but `ref` and `source`"
        mended = [each for each in self.faults if touched.intersection(self._files(each))]
        if not mended:
            return "it edits neither what failed, nor anything above it"
        change = self._start.copy()
        for path in touched:
            change.splices[path] = set(splices_between(self._workspace.read(path), texts[path]))
        nodes = [
            *(n for path in touched for n in self._index.nodes_in(path)),
            *(f.node for f in mended),
        ]
        after = Workspace(self._index, texts, self._repair.listings)
        if why := next((why for node in filter(None, nodes) for why in _faults(after, node)), None):
            return why
        review = self._review(change)
        if why := _objection(review):
            return f"the review refuses it: {why}"
        self.accepted = change, review, mended
        return None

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
            return [path for name, path in self._allowed_files().items() if name in fault.message]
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
        after = Workspace(
            index, {p: self._start.text(p) for p in self._start.paths}, self._repair.listings
        )
        subject = workspace.project.nodes.get(node.attached_node or "", node)
        for each in (
            subject,
            *(workspace.project.nodes[key] for key in node.parents if node.is_test),
        ):
            path = index.yaml_path(each)
            # Only its own entry, since a unit test beside it has rows.
            for nodes, entry in yaml_entries(after, path) if path else ():
                if path and each in nodes:
                    text = after.read(path)[line_start(after.read(path), entry.start) : entry.end]
                    yield f"Part of the file {self._start.show(path)}:\n{text[:MAX_FILE_CHARS]}"
        for key in node.parents:
            if columns := key in workspace.graph.datasets and after.columns(key):
                names = ", ".join(f"{name} {kind or ''}".strip() for name, kind in columns.items())
                yield f"Columns of {workspace.graph.datasets[key].name}: {names}"

    def _file(self, path: Path) -> str:
        text = re.split(r"^unit_tests:", self._start.text(path), flags=re.MULTILINE)[0]
        return f"The file {self._start.show(path)}:\n{text[:MAX_FILE_CHARS]}"


def _settings_in(text: str) -> Counter[str]:
    tags = (text[tag.start : tag.end] for tag in tags_in(text))
    return Counter(
        [*(tag for tag in tags if not _PLAIN_REF.fullmatch(tag)), *_SETTINGS.findall(text)]
    )


def _faults(workspace: Workspace, node: Node) -> Iterator[str]:
    """What is wrong with a node's SQL, as far as that shows without the warehouse."""
    for query in workspace.queries(node):
        yield from (f"in {node.name}, {each.message}" for each in unknown_columns(workspace, query))
        if query.mentions.problem:
            yield f"ODS can't check {node.name}: {query.mentions.problem}"


def _objection(review: ReviewReport) -> str | None:
    for each in review.findings:
        if each.severity == "error" or each.code in (
            Rule.MISSING_COLUMN.code,
            Rule.TEST_ORPHANED.code,
        ):
            return each.message
    tests = Counter(each.change for each in review.changes if each.kind in ("test", "unit_test"))
    return "it takes away a test" if tests["removed"] + tests["disabled"] > tests["added"] else None
