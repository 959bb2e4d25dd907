"""Many histories as one dbt project with a warehouse."""

import os
from pathlib import Path

from tests.generated.schedules import TARGETS
from tests.support.projects import PROJECT_NAME, write_files, write_project

QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_LOG_LEVEL_FILE": "none",
    "OPENLINEAGE_DISABLED": "true",
}
LOAD_TIME = {"config": {"loaded_at_field": "timestamp '2020-01-01' + id * interval '1 day'"}}
KINDS = "select table_schema, table_name, table_type from information_schema.tables"


def small_environment():
    """dbt reads through all of its environment twenty times for each node."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return kept | QUIET | {"PYTHONPATH": str(Path(__file__).with_name("startup"))}


class Checkout:
    def __init__(self, histories, root, warehouse, source_settings=None):
        self.histories, self.root, self.warehouse = histories, root, warehouse
        self.builds = histories[0].builds
        output = warehouse.dbt_output() | {"threads": 1}
        if warehouse.kind == "duckdb":
            output["config_options"] = {"threads": 1}
        outputs = {target: output | {"schema": target} for target in TARGETS}
        roots = [history.steps[0].group.root for history in histories]
        tables = [
            {"name": root.name} | (LOAD_TIME if root.has_load_time else {})
            for root in roots
            if not root.is_seed
        ]
        source = {"name": "raw", "tables": tables} | (source_settings or {})
        files = {
            "profiles.yml": {PROJECT_NAME: {"target": TARGETS[0], "outputs": outputs}},
            "models/sources.yml": {"sources": [source]},
        }
        salts = {f"{h.name}_salt": h.secret for h in histories if "_salt" in h.describe()}
        write_project(root, warehouse, files | histories[0].shared, settings={"vars": salts})
        warehouse.execute("create schema raw; create schema export")

    def advance(self, number):
        """Does what comes before a build, and returns what that build is to exclude."""
        steps = [history.steps[number] for history in self.histories]
        with self.warehouse.connect() as connection:
            kinds = {
                (schema, name): kind for schema, name, kind in connection.execute(KINDS).fetchall()
            }
            for step in steps:
                write_files(self.root, step.files)
                for statement in (*step.sql, *step.harmful_sql(kinds)):
                    connection.execute(statement)
        return [selector for step in steps for selector in step.excluded]
