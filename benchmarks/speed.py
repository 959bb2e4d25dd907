"""Times ODS beside plain dbt and opendatasuite, as whole processes on DuckDB: `make bench`."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.lineage import cold_columns, warm_columns
from benchmarks.projects import generate
from benchmarks.timing import timed

ODS, DBT = (Path(sys.executable).with_name(name) for name in ("ods", "dbt"))
#: ODS's runs are short enough to repeat; the median counts.
REPEATS = 3
Times = dict[str, dict[str, float]]


def measure_dbt(peer: Path, folder: Path, models: int, times: Times) -> None:
    project = generate(folder, models)
    project.load_sources()
    times["first build"]["dbt"] = timed([DBT, "build"], folder)[0]
    for label, ours, theirs in warm_columns(folder, peer):
        times[label] |= {"ODS": ours, "opendatasuite": theirs}
    times["one leaf edited"]["dbt"] = timed([DBT, "build", "-s", project.edit_leaf()], folder)[0]


def measure_tool(name: str, program: Path, folder: Path, models: int, times: Times) -> None:
    project = generate(folder, models)
    project.load_sources()

    def build(expected: int) -> float:
        seconds, printed = timed([program, "state", "build", "--json", "--dbt", DBT], folder)
        built = json.loads(printed)["result"]["build"]
        assert built == expected, f"{name} built {built} models, not {expected}"
        return seconds

    def edit_and_build() -> float:
        project.edit_leaf()
        return build(1)

    repeats = range(REPEATS if name == "ODS" else 1)
    times["first build"][name] = build(models)
    times["idle"][name] = statistics.median(build(0) for _ in repeats)
    times["one leaf edited"][name] = statistics.median(edit_and_build() for _ in repeats)


def measure_start() -> None:
    def median(*command: object) -> float:
        return statistics.median(timed(command, Path.cwd())[0] for _ in range(15))

    for word in ("version", "--help"):
        floor = median(sys.executable, "-c", "import click")
        report(f"ods {word}", median(ODS, word), "import click", floor)


def report(work: str, ours: float, other: str, theirs: float) -> None:
    print(
        f"| {work} | {ours:.2f} s | {other} | {theirs:.2f} s | {ours / theirs:.2f}x |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="opendatasuite's `ods` program")
    parser.add_argument("--models", type=int, nargs="+", default=[20, 1000])
    cold = "dbt-colibri's program, and a folder with a compiled manifest.json and a catalog.json"
    parser.add_argument("--cold", type=Path, nargs=2, metavar=("COLIBRI", "ARTIFACTS"), help=cold)
    args = parser.parse_args()
    peer = args.peer.absolute()
    print("| Work | ODS | Beside | Its time | Ratio |\n|---|--:|---|--:|--:|")
    measure_start()
    if args.cold:
        colibri, artifacts = (path.absolute() for path in args.cold)
        for label, ours, theirs in cold_columns(artifacts, colibri):
            report(label, ours, "dbt-colibri", theirs)
    with tempfile.TemporaryDirectory(prefix="ods-speed-") as temporary:
        for models in args.models:
            folder, times = Path(temporary, str(models)), defaultdict(dict)
            measure_dbt(peer, folder / "dbt", models, times)
            measure_tool("ODS", ODS, folder / "ods", models, times)
            measure_tool("opendatasuite", peer, folder / "peer", models, times)
            for work, each in times.items():
                for other in sorted(each.keys() - {"ODS"}):
                    report(f"{work}, {models:,} models", each["ODS"], other, each[other])
    print(f"\nLoad average: {os.getloadavg()[2]:.1f}")


if __name__ == "__main__":
    main()
