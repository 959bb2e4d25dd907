"""Counts the nodes that ODS, `state:modified+` and opendatasuite rebuild after generated edits.

    python -m benchmarks.rebuilds --peer /path/to/opendatasuite/bin/ods

One project holds many independent groups of nodes. Each round starts from its first build and
makes one edit in every group, drawn as the generator draws any edit to a file.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.generated.checkout import Checkout, small_environment
from tests.generated.histories import generate_code_edit
from tests.generated.observing import Outcome, duckdb_in, owner
from tests.generated.ods import note_work, run_ods
from tests.generated.schedules import PROD
from tests.support.outcomes import FAILED, SKIPPED
from tests.support.projects import write_files
from tests.support.warm_dbt import warm_dbt_running

# Without a load time, opendatasuite would rebuild every reader of a source.
STATIC_SOURCES = {
    "config": {
        "loaded_at_field": "timestamp '2020-01-01'",
        "freshness": {"warn_after": {"count": 100_000, "period": "day"}},
    }
}
MODIFIED = (
    "--quiet ls --select state:modified+ --exclude config.materialized:ephemeral"
    " --exclude-resource-type test --exclude-resource-type source --output name --state"
)


class Side:
    """A copy of the project that can go back to how its first build left it."""

    def __init__(self, folder, histories, dbt):
        self.dbt = dbt
        self.root, self.saved = folder / "project", folder / "saved"
        Checkout(histories, self.root, duckdb_in(self.root), STATIC_SOURCES).advance(0)

    def run(self, *command):
        """Its output. A build with a failed node exits 1, and still reports."""
        env = small_environment()
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        if done.returncode and not done.stdout.startswith("{"):
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def save(self):
        shutil.copytree(self.root, self.saved)

    def edit(self, histories):
        shutil.rmtree(self.root)
        shutil.copytree(self.saved, self.root)
        for history in histories:
            write_files(self.root, history.steps[1].files)


def build_with_ods(side):
    """How many nodes each group built, and the groups in which something failed."""
    outcomes = defaultdict(Outcome)
    note_work(run_ods(side.root, side.dbt.program, PROD), outcomes)
    built = Counter(
        group
        for group, outcome in outcomes.items()
        for name, work in outcome.work.items()
        if work == "built" and not name.endswith("_check")
    )
    failed = {
        g for g, outcome in outcomes.items() if {FAILED, SKIPPED} & {*outcome.endings.values()}
    }
    return built, failed


def list_modified(side):
    names = side.run(side.dbt.wrapper, *MODIFIED.split(), side.saved / "target").split()
    return Counter(map(owner, names))


def build_with_peer(program, side, *flags):
    options = ["--json", "--dbt", side.dbt.wrapper, "--exclude-resource-type", "test", *flags]
    answer = json.loads(side.run(program, "state", "build", *options))
    if not answer.get("result"):
        raise RuntimeError(f"opendatasuite made no plan: {answer}")
    nodes = json.loads((side.root / "target/manifest.json").read_text())["nodes"].values()
    ephemerals = {node["name"] for node in nodes if node["config"]["materialized"] == "ephemeral"}
    built = {e["name"] for e in answer["result"]["plan"]["entries"] if e["action"] == "build"}
    return Counter(map(owner, built - ephemerals))


def compiles_on_an_empty_warehouse(history):
    """opendatasuite compiles everything first, and stops if a model can't query its parent."""
    texts = [text or "" for step in history.steps for text in step.files.values()]
    return not any("run_query" in text or "adapter." in text for text in texts)


def measure(folder, groups, rounds, peer, dbt):
    """Yields each edit that builds without a failure, with each tool's count of nodes."""
    variants = [[generate_code_edit(seed, n) for n in range(rounds)] for seed in range(groups)]
    usable = [each for each in variants if all(map(compiles_on_an_empty_warehouse, each))]
    by_round = list(zip(*usable, strict=True))
    ours, theirs = (Side(folder / name, by_round[0], dbt) for name in ("ods", "peer"))
    _, left_out = build_with_ods(ours)
    ours.save()
    if peer:
        build_with_peer(peer, theirs)
        theirs.save()
        # What it rebuilds with nothing edited says nothing about an edit.
        left_out |= build_with_peer(peer, theirs, "--dry-run").keys()
    for histories in by_round:
        ours.edit(histories)
        built, failed = build_with_ods(ours)
        counts = {"ODS": built, "state:modified+": list_modified(ours)}
        if peer:
            theirs.edit(histories)
            counts["opendatasuite"] = build_with_peer(peer, theirs, "--dry-run")
        for history in histories:
            if history.name not in failed | left_out:
                nodes = {tool: count[history.name] for tool, count in counts.items()}
                yield history.steps[1].events[0], nodes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--groups", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", type=Path, help="the `ods` program of opendatasuite")
    args = parser.parse_args()
    rows = defaultdict(Counter)
    with tempfile.TemporaryDirectory(prefix="ods-rebuilds-") as folder, warm_dbt_running() as dbt:
        peer = args.peer and args.peer.absolute()
        for edit, nodes in measure(Path(folder), args.groups, args.rounds, peer, dbt):
            for row in (edit, "all"):
                rows[row].update({"edits": 1} | nodes)
    columns = list(rows["all"])
    print(f"{'':24}", *(f"{column:>16}" for column in columns))
    for edit, row in sorted(rows.items(), key=lambda item: -item[1]["edits"]):
        print(f"{edit:24}", *(f"{row[column]:16}" for column in columns))


if __name__ == "__main__":
    main()
