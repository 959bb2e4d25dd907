"""One parse of a project, with the lookups between its nodes, its files and its tables."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from sqlglot.tokenizer_core import TokenType

from ods_engine.features.ci.project_folder import code_paths, packages_dir, yaml_of
from ods_engine.features.lineage.project_cache import ProjectCache
from ods_engine.lineage.graph import EPHEMERAL_PREFIX, Dataset
from ods_engine.lineage.impact import ImpactAnalyser
from ods_engine.lineage.impact.references import References
from ods_engine.project.graph import Macro
from ods_engine.project.jinja_reach import TemplateIndex
from ods_engine.project.jinja_tags import RefCall
from ods_engine.project.node import Node
from ods_engine.project.source_map import SourceMap, Template, source_map
from ods_engine.sql.names import TableName
from ods_engine.sql.parsing import UnreadableSqlError, tokenize
from ods_engine.utils.splices import Splice, spliced

YAML_SUFFIXES = (".yml", ".yaml")
#: The kinds of node that a `ref` can mean.
REFERABLE = ("model", "seed", "snapshot")
Key = TypeVar("Key")
Item = TypeVar("Item")


class ProjectIndex:
    """What stands until dbt parses again. A path is as dbt finds it, with links unresolved."""

    def __init__(self, cache: ProjectCache) -> None:
        self.settings, self.graph = cache.settings, cache.lineage().loader.graph
        self.project, self.root = self.graph.project, cache.settings.project_dir.resolve()
        self.project_file = self.root / "dbt_project.yml"
        #: Why the files as they were then didn't parse. All else is then from an earlier parse.
        self.problem = cache.problem
        self.parsed = cache.parsed
        self.references = References(self.graph, {}, {})
        self._maps: dict[str, list[SourceMap]] = {}

    def warm(self) -> None:
        """Makes the lookups now, so that no answer has to wait for them."""
        _ = self._by_real_path, self._by_table, self._templates, self.by_name, self.graph.edges_from
        self.analyser.analyse({})

    @cached_property
    def analyser(self) -> ImpactAnalyser:
        """The impact analysis of the saved project."""
        return ImpactAnalyser(self.graph)

    @cached_property
    def own_files(self) -> list[Path]:
        """The root project's code and YAML."""
        found = (path for folder in code_paths(self.root) for path in folder.rglob("*"))
        suffixes, packages = (".sql", ".py", *YAML_SUFFIXES), packages_dir(self.root)
        files = {p for p in found if p.suffix in suffixes and packages not in p.parents}
        return [self.project_file, *sorted(files)]

    @cached_property
    def fixtures(self) -> dict[str, list[Path]]:
        """The files that hold the rows of unit tests, by name."""
        found = (
            p for folder in code_paths(self.root, "test") for p in folder.glob("fixtures/**/*.*")
        )
        return _grouped(found, lambda path: path.stem)

    def is_own(self, node: Node) -> bool:
        """Whether the root project has it. A package's files are never edited."""
        return node.package_name == self.project.name

    def path(self, owner: Node | Macro) -> Path:
        """The file that defines a node or a macro."""
        package = owner.package if isinstance(owner, Macro) else owner.package_name
        return self._in_package(package, owner.file)

    def yaml_path(self, node: Node) -> Path | None:
        """The file that describes a node, if one does."""
        if node.patch_path:
            return self._in_package(*node.patch_path.partition("://")[::2])
        return path if (path := self.path(node)).suffix in YAML_SUFFIXES else None

    def known_path(self, path: Path) -> Path:
        """Spells a path as dbt does, however an editor reached the file."""
        real = Path(os.path.realpath(path))
        return self._by_real_path.get(real, real)

    def nodes_in(self, path: Path) -> list[Node]:
        """The nodes that a file defines."""
        return self._by_path.get(path, [])

    def referred(self, call: RefCall) -> Node | None:
        """The node that a `ref` or a `source` means."""
        is_source = call.function == "source"
        found = [
            node
            for node in self.by_name.get(call.name, ())
            if (node.kind == "source") == is_source
            if call.owner in (None, node.source_name if is_source else node.package_name)
            if (call.version or str(node.latest_version)) == str(node.version)
        ]
        return max(found, key=self.is_own, default=None)

    @cached_property
    def by_name(self) -> dict[str, list[Node]]:
        """The nodes that a `ref` or a `source` can mean."""
        return _grouped(self.project.of_kind("source", *REFERABLE), lambda node: node.name)

    def macro(self, call: str) -> Macro | None:
        """The macro that a name means, which may start with its package."""
        package, _, name = call.rpartition(".")
        found = [each for each in self._templates.named(name) if package in ("", each.package)]
        return max(found, key=lambda each: each.package == self.project.name, default=None)

    def own_macros(self, texts: Iterable[str]) -> list[Macro]:
        """The root project's macros that some templates can reach."""
        macros = (
            self.project.macros[key] for key in sorted(self._templates.reach(texts).own_macros)
        )
        return [each for each in macros if each.package == self.project.name]

    def is_introspective(self, node: Node) -> bool:
        """Whether its SQL can depend on more than the project's files."""
        return self._templates.reach([node.code]).live is not None

    def readers(self, key: str) -> list[Node]:
        """The nodes that declare a dataset as a parent, or that name its table."""
        named = (each.id for each in self.graph.readers.get(key, ()))
        keys = dict.fromkeys([*self.project.children.get(key, ()), *named])
        return [self.project.nodes[each] for each in keys if each in self.project.nodes]

    def table_finder(self, node: Node) -> Callable[[TableName], Dataset | None]:
        """Gives the lookup of the table names in a node's SQL."""
        declared, datasets = self.references.tables(node), self.graph.datasets
        return lambda name: datasets.get(declared.get(name) or self._by_table.get(name, ""))

    def render(self, node: Node, template: Template, *, afresh: bool = False) -> list[SourceMap]:
        """Renders a node's code, once for each side of `is_incremental()`.

        It asks dbt only if the Jinja has changed. With `afresh`, only dbt's own answer will do.
        Empty if the code doesn't render, or has new Jinja that needs the warehouse.
        """
        if not afresh:
            known = self._maps.get(node.id) or ([] if node.has_branches else self._compiled(node))
            if found := _replayed(known, template):
                self._maps[node.id] = found
                return found
        # dbt renders a new file's code as if it were another model's.
        found, host = [], self.project.nodes.get(node.id) or self.project.of_kind("model")[0]
        has_branches = node.has_branches or "is_incremental" in template.code
        for is_incremental in (False, True) if has_branches else (False,):
            code = template.code.removeprefix("\ufeff")
            sql = self.parsed.render_draft(host, code, is_incremental) if self.parsed else None
            found += filter(None, [None if sql is None else source_map(template, sql)])
        if found and not afresh:
            self._maps[node.id] = found
        return found if found or afresh else _replayed(self._compiled(node), template)

    def _compiled(self, node: Node) -> list[SourceMap]:
        """As dbt last compiled it, perhaps with the warehouse."""
        dataset = self.graph.datasets.get(node.id)
        sql = dataset.sql if dataset else self.references.sql_of(node)
        found = sql and source_map(Template(node.code), _without_inlined(sql, self.graph.dialect))
        return [found] if found else []

    def _in_package(self, package: str, file: str) -> Path:
        folder = self._package_dirs.get(package) or packages_dir(self.root) / package
        return Path(os.path.normpath(folder / file.replace("\\", "/")))

    @cached_property
    def _package_dirs(self) -> dict[str, Path]:
        files = packages_dir(self.root).glob("*/dbt_project.yml")
        found = {str(yaml_of(file).get("name")): file.parent for file in files}
        return found | {self.project.name: self.root}

    @cached_property
    def _by_path(self) -> dict[Path, list[Node]]:
        return _grouped((n for n in self.project.nodes.values() if not n.test_metadata), self.path)

    @cached_property
    def _by_real_path(self) -> dict[Path, Path]:
        return {Path(os.path.realpath(each)): each for each in (*self._by_path, *self.own_files)}

    @cached_property
    def _by_table(self) -> dict[TableName, str]:
        found: dict[TableName, str] = {}
        for each in sorted(self.graph.datasets.values(), key=lambda d: d.kind != "source"):
            if each.relation:
                found[each.relation] = found[each.relation[-2:]] = each.id
            elif each.node and each.is_ephemeral:
                for name in (each.node.name, each.node.alias):
                    inlined = f"{EPHEMERAL_PREFIX}{name}"
                    found[inlined.lower(),] = found[inlined.upper(),] = each.id
        return found

    @cached_property
    def _templates(self) -> TemplateIndex:
        return TemplateIndex(self.project, {})


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _replayed(maps: list[SourceMap], template: Template) -> list[SourceMap]:
    found = list(filter(None, (each.with_template(template) for each in maps)))
    return found if len(found) == len(maps) else []


def _without_inlined(sql: str, dialect: str) -> str:
    """Takes out the CTEs that dbt added for ephemeral models."""
    try:
        tokens = tokenize(sql, dialect) if EPHEMERAL_PREFIX in sql else []
    except UnreadableSqlError:
        return sql
    first = at = next((n for n, t in enumerate(tokens) if t.text.startswith(EPHEMERAL_PREFIX)), 0)
    kinds = [each.token_type for each in tokens] + [TokenType.COMMA] * 2
    while at < len(tokens) and tokens[at].text.startswith(EPHEMERAL_PREFIX):
        at, depth = at + 3, 1
        while depth and at < len(tokens):
            depth += (kinds[at] is TokenType.L_PAREN) - (kinds[at] is TokenType.R_PAREN)
            at += 1
        at += kinds[at] is TokenType.COMMA
    if not first or at > len(tokens):
        return sql
    # If no CTE of the model's own follows, the `with` is dbt's too.
    first -= kinds[at - 1] is not TokenType.COMMA
    return spliced(sql, [Splice(tokens[first].start, tokens[at - 1].end + 1, " ")])
