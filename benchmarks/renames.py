"""Renames each column of a project in turn, and has dbt build each rename that is complete.

    python -m benchmarks.renames [PROJECT] [--sample N]

PROJECT is built already, into a DuckDB file in its folder. The default is the example. A complete
rename must build, with its tests, to the same values. It exits with 1 if one doesn't.
"""

import argparse
import random
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ods_engine import Engine
from ods_engine.features.editing.column_rename import rename_column
from tests.editing.projects import open_workspace
from tests.support.commands import run_dbt
from tests.support.contents import contents, differing, key
from tests.support.projects import copy_example
from tests.support.warm_dbt import warm_dbt_running

NEW = "a_new_name"


def built(project, copy, dbt, change=None):
    """Builds a copy of the project, over its tables. Returns their contents, or dbt's errors."""
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project, copy, symlinks=True, ignore=shutil.ignore_patterns("logs", ".git"))
    for path in change.paths if change else ():
        (copy / path.relative_to(project)).write_bytes(change.content(path))
    done = run_dbt("build", "--quiet", cwd=copy, program=dbt.program, expect=None)
    return done.stdout if done.returncode else contents(next(copy.glob("*.duckdb")))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("project", nargs="?", type=Path)
    parser.add_argument("--sample", type=int, help="how many columns; all by default")
    parser.add_argument("--plan-only", action="store_true", help="count, and build nothing")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, warm_dbt_running() as dbt:
        copy = Path(name, "copy")
        if args.project is None:
            args.project = copy_example(Path(name, "shop"))
            for command in ("build", "docs generate"):
                run_dbt(*command.split(), cwd=args.project, program=dbt.program)
        project, counts = args.project.resolve(), Counter()
        before, again = (None if args.plan_only else built(project, copy, dbt) for _ in range(2))
        with open_workspace(Engine(project)) as workspace:
            index = workspace.index
            columns = [
                (dataset, column)
                for dataset in index.graph.queries
                if index.is_own(dataset.node)
                for column in dataset.columns or ()
            ]
            for dataset, column in random.Random(0).sample(columns, args.sample or len(columns)):
                change = rename_column(workspace, dataset, column, NEW)
                if change.leftovers:
                    path, line, why = change.leftovers[0]
                    outcome, detail = "incomplete", f"{change.show(path)}:{line}: {why}"
                elif args.plan_only:
                    outcome, detail = "complete", f"{len(change.paths)} files"
                elif isinstance(after := built(project, copy, dbt, change), str):
                    outcome, detail = "WRONG", after
                else:
                    wrong = differing(before, after, again)
                    table = after.get(key(dataset.node.schema, dataset.node.alias))
                    wrong += ["its name"] if table and NEW not in table[0] else []
                    outcome, detail = "WRONG" if wrong else "complete", wrong or len(change.paths)
                counts[outcome] += 1
                print(f"{dataset.name}.{column}: {outcome}: {detail}", flush=True)
    print(dict(counts))
    return bool(counts["WRONG"])


if __name__ == "__main__":
    sys.exit(main())
