"""The explorer as one page that holds its styles and modules, and needs no server."""

import base64
import hashlib
import json
import posixpath
import re
from pathlib import Path

import jinja2
from markupsafe import Markup

from ods_engine.features.dashboard import graph_json
from ods_engine.results.dashboard.explorer import ExplorerGraph
from ods_web.filters import FILTERS

_PACKAGE = Path(__file__).parent
_ENTRY = "lineage/offline.js"
_IMPORT = re.compile(r'(?<=from ")\.[^"]+(?=";$)', re.MULTILINE)


def offline_page(graph: ExplorerGraph, graph_file: str | None) -> str:
    """Renders the explorer. It fetches `graph_file`, or without one holds the graph itself."""
    modules = _modules(_ENTRY)
    imports = json.dumps({"imports": {f"ods/{name}": _data(js) for name, js in modules.items()}})
    styles = _static("base.css") + _static("lineage/explorer.css")
    policy = (
        f"default-src 'none'; script-src {_digest(imports)} data:; style-src {_digest(styles)}; "
        f"img-src data:; base-uri 'none'; form-action 'none'"
    )
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PACKAGE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(FILTERS)
    return templates.get_template("lineage/offline.html").render(
        project=graph.project,
        policy=f"{policy}; connect-src 'self'" if graph_file else policy,
        icon=_data(_static("icon.svg"), "image/svg+xml"),
        styles=Markup(styles),
        imports=Markup(imports),
        theme=_data(_static("theme.js")),
        entry=_data(f'import "ods/{_ENTRY}";'),
        graph_file=graph_file,
        # Without a `<`, no name can end the element or open a comment in it.
        graph=Markup("" if graph_file else graph_json(graph).replace("<", "\\u003c")),
    )


def _modules(entry: str) -> dict[str, str]:
    """`entry` and all that it imports. A data: URL has no folder, so imports become bare names."""
    modules: dict[str, str] = {}
    pending = [entry]
    while pending:
        name = pending.pop()
        if name in modules:
            continue

        def bare(relative: re.Match[str], folder: str = posixpath.dirname(name)) -> str:
            pending.append(posixpath.normpath(posixpath.join(folder, relative[0])))
            return f"ods/{pending[-1]}"

        modules[name] = _IMPORT.sub(bare, _static(name))
    return modules


def _static(name: str) -> str:
    return (_PACKAGE / "static" / name).read_text(encoding="utf-8")


def _data(text: str, kind: str = "text/javascript") -> str:
    return f"data:{kind};base64,{base64.b64encode(text.encode()).decode()}"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
