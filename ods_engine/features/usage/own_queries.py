"""Tells the project's own queries from its readers'. An unclear one is a reader's."""

import re

from ods_engine.project.graph import Project

_COMMENT = re.compile(r'"app": ?"dbt"')
_PACKAGE = re.compile(r'"node_id": ?"\w+\.(\w+)\.')
#: dbt's tests, and ODS's probes, which have no comment when the parse was skipped.
_OWN_SQL = re.compile(r"\) dbt_internal_test\b| as ordinal, answer\.\* from \(| as ods_probe\b")
_OWN_PROBE = re.compile(
    r"select (?:cast\()?count\(\*\) as (?:\w+\) as )?row_count, .*\) as (?:sampled|hashed)\s*$"
    r"|select max\(.{1,300}\) as loaded_at(?:, count\(\*\) as row_count from | from \S+ where )",
    re.DOTALL,
)
_DBT = r"(?<![a-z0-9])dbt(?![a-z0-9])"
_WORD = re.compile(_DBT, re.IGNORECASE)
#: BI tools' tags are JSON too, and their values can name a schema or a dashboard after dbt.
_FIELD = re.compile(rf'@@dbt_|{_DBT}[\w-]{{0,50}}"\s*:|:\s*"dbt"', re.IGNORECASE)


class OwnQueries:
    """Recognises the queries of this project's dbt runs, and ODS's probes."""

    def __init__(self, project: Project) -> None:
        self._packages = {
            project.name,
            *(node.package_name for node in project.nodes.values()),
            *(macro.package for macro in project.macros.values()),
        }

    def has(self, sql: object, *tags: str) -> bool:
        """Tells from its text and tags whether a query is the project's own.

        Another dbt project that reads this one is a reader like any other.
        """
        text = sql if isinstance(sql, str) else ""
        if not text and not any(tags):
            return False
        if _COMMENT.search(text):
            packages = _PACKAGE.findall(text)
            return not packages or not self._packages.isdisjoint(packages)
        return bool(
            any((_FIELD if "{" in tag else _WORD).search(tag) for tag in tags if tag)
            or _OWN_SQL.search(text)
            or _OWN_PROBE.match(text)
        )
