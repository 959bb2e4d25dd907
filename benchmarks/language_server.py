"""Times `ods lsp` from a client, on a generated project or a given one.

    python -m benchmarks.language_server [PROJECT] [--models N]

It opens every SQL and YAML file, and lists the diagnostics that they have untouched. It then
types in a sample of models, and times each request from the keystroke to the answer.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.projects import generate
from tests.lsp.client import editing
from tests.support.commands import run_ods

SAMPLE = 40
_QUALIFIED = re.compile(r"\b[a-z_]+\.([a-z_]+)(?=,)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("project", nargs="?", type=Path)
    parser.add_argument("--models", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.project is None:
            project = generate(Path(folder), args.models)
            project.load_sources(100)
            run_ods("build", cwd=project.root)
        measure((args.project or project.root).resolve())


def measure(root):
    times = defaultdict(list)

    def timed(name, request, *args):
        started = time.perf_counter()
        answer = request(*args)
        times[name].append(time.perf_counter() - started)
        return answer

    files = [p for kind in ("sql", "yml") for p in root.rglob(f"*.{kind}")]
    paths = sorted(str(p.relative_to(root)) for p in files if "target" not in p.parts)
    with editing(root) as editor:
        timed("first answer", editor.diagnostics, paths[0])
        for path in paths:
            for found in timed("diagnostics on opening", editor.diagnostics, path):
                print(path, *found)
            editor.close_all()
        typed = [p for p in paths if p.endswith(".sql") and _QUALIFIED.search(editor.read(p))]
        typed, answered = list(filter(editor.lenses, typed)), defaultdict(int)
        for path in random.Random(0).sample(typed, min(SAMPLE, len(typed))):
            editor.diagnostics(path)
            found = _QUALIFIED.search(editor.read(path))
            old, start = f"{found[0]},", found[0].removesuffix(found[1])
            answered["hover"] += bool(timed("hover", editor.hover, path, f"{start}‸{found[1]},"))
            for name, request, before, after in (
                ("completion", editor.completions, old, f"{start}x‸x,"),
                ("diagnostics", editor.diagnostics, f"{start}xx,", f"{start}xxx,"),
                ("diagnostics of new Jinja", editor.diagnostics, "xxx,", "{{ 'xxxx' }},"),
            ):
                answered[name] += bool(timed(name, request, path, before, after))
            answered["code lens"] += bool(timed("code lens", editor.lenses, path))
            editor.close_all()
    print(f"{len(paths)} files")
    for name, secs in times.items():
        figures = f"median {statistics.median(secs) * 1000:.0f} ms, most {max(secs) * 1000:.0f} ms"
        print(
            f"{name}: {figures}",
            f"({answered[name]} of {len(secs)} not empty)" * (name in answered),
        )


if __name__ == "__main__":
    main()
