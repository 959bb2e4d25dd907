"""Checks that other packages register. One that misbehaves gives unknown, never a pass."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Annotated, Any, Literal

import psutil
from pydantic import BaseModel, Field

from ods_engine.config.schema import HealthSection, RegisteredCheck
from ods_engine.features.health.builtins import BUILT_IN
from ods_engine.features.health.checks import HealthCheckDefinition, HealthContext, HealthOutcome
from ods_engine.features.health.findings import ConfiguredCheck
from ods_engine.features.health.settings import check_ids
from ods_engine.project.node import Node

ENTRY_POINT_GROUP = "ods.health_checks"
MAX_REPLY_BYTES = 20_000_000
_SCRIPT = Path(__file__).with_name("plugin_process.py")


class _Answer(BaseModel):
    node: str
    status: Literal["pass", "fail", "unknown", "skipped"]
    reason: Annotated[str, Field(max_length=2000)] = "it gave no reason"
    evidence: dict[str, str | int | float | bool | None] = {}


class _Reply(BaseModel):
    about: str = ""
    answers: list[_Answer] = []
    error: str | None = None


class _NoAnswerError(Exception):
    pass


def find_registered(health: HealthSection) -> dict[str, list[EntryPoint]]:
    """Finds the entry points of the enabled checks, by id. Nothing is imported."""
    found: dict[str, list[EntryPoint]] = {}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        is_taken = any(check.id == point.name for check in BUILT_IN)
        found.setdefault(f"plugin_{point.name}" if is_taken else point.name, []).append(point)
    tables = health.registered or {}
    check_ids("registered", tables, found)
    is_off = {name for name, table in tables.items() if table.severity == "off"}
    return {name: points for name, points in found.items() if name not in is_off}


def run_registered(
    context: HealthContext, found: dict[str, list[EntryPoint]]
) -> list[ConfiguredCheck]:
    """Runs the checks in parallel, and returns checks that look up their answers."""
    with ThreadPoolExecutor(max_workers=8) as pool:
        return list(pool.map(lambda name: _run(context, name, found[name]), found))


def _run(context: HealthContext, name: str, points: list[EntryPoint]) -> ConfiguredCheck:
    table = (context.health.registered or {}).get(name, RegisteredCheck())
    verdicts: dict[str, HealthOutcome] = {}
    package = points[0].dist.name if points[0].dist else "another package"
    check = HealthCheckDefinition(
        name, "warn", f"From {package}.", lambda _, node: verdicts[node.id]
    )
    configured = ConfiguredCheck(check, table, "plugin")
    asked = [node for node in context.nodes if configured.covers(context.project, node)]
    try:
        if context.settings.traceless:
            raise _NoAnswerError("is another package's code, which only `ods health check` runs")
        if len(points) > 1:
            raise _NoAnswerError("is registered by more than one package")
        nodes = [_describe(context, node) for node in asked]
        reply = _ask(context, points[0], nodes, table.timeout_secs)
        check = replace(check, about=reply.about or check.about)
        verdicts |= _verdicts(name, reply, asked)
    except _NoAnswerError as error:
        verdicts |= {
            node.id: HealthOutcome("unknown", f"the check {name} {error}") for node in asked
        }
    return replace(configured, check=check)


def _describe(context: HealthContext, node: Node) -> dict[str, Any]:
    record = context.record(node)
    return {
        "id": node.id,
        "name": context.project.label(node),
        "resource_type": node.kind,
        "materialized": node.materialized,
        "path": node.file,
        "relation": node.relation_name,
        "description": node.description,
        "tags": node.tags,
        "meta": node.config.get("meta") or node.meta,
        "depends_on": node.parents,
        "tests": len(context.tests(node)),
        "built_at": record.at.isoformat() if record and record.status == "built" else None,
    }


def _ask(
    context: HealthContext, point: EntryPoint, nodes: list[dict[str, Any]], timeout_secs: int
) -> _Reply:
    request = {"sys_path": sys.path, "entry_point": point.value, "nodes": nodes}
    with tempfile.TemporaryDirectory(prefix="ods-") as folder:
        request_file, reply_file = Path(folder, "request.json"), Path(folder, "reply.json")
        request_file.write_text(json.dumps(request, default=str), encoding="utf-8")
        process = psutil.Popen(
            # -P keeps the script's folder, with its `selectors.py`, off the path.
            [sys.executable, "-P", str(_SCRIPT), str(request_file), str(reply_file)],
            cwd=context.settings.working_dir,
            env=context.settings.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            process.wait(timeout_secs)
        except psutil.TimeoutExpired:
            _kill(process)
            raise _NoAnswerError(f"took longer than {timeout_secs}s") from None
        try:
            if reply_file.stat().st_size > MAX_REPLY_BYTES:
                raise _NoAnswerError("answered with more than 20 MB")
            return _Reply.model_validate_json(reply_file.read_bytes())
        except OSError:
            raise _NoAnswerError("ended without answering") from None
        except ValueError:
            raise _NoAnswerError("gave an answer that ODS can't read") from None


def _kill(process: psutil.Popen) -> None:
    with suppress(psutil.Error):
        for each in (*process.children(recursive=True), process):
            with suppress(psutil.Error):
                each.kill()
        process.wait()


def _verdicts(name: str, reply: _Reply, asked: Sequence[Node]) -> dict[str, HealthOutcome]:
    if reply.error:
        raise _NoAnswerError(f"raised {reply.error}")
    counts = Counter(answer.node for answer in reply.answers)
    if counts.keys() - {node.id for node in asked}:
        raise _NoAnswerError("answered about a node that it wasn't asked about")
    verdicts = {a.node: HealthOutcome(a.status, a.reason, a.evidence) for a in reply.answers}
    for node in asked:
        if counts[node.id] != 1:
            fault = "answered twice about it" if counts[node.id] else "didn't answer about it"
            verdicts[node.id] = HealthOutcome("unknown", f"the check {name} {fault}")
    return verdicts
