"""Checks from an installed package, each in its own process."""

import pytest

from tests.health.conftest import Demo
from tests.support.projects import write_files

MODULE = '''
import os, threading

def fine(nodes):
    return [{"node": node["id"], "status": "pass"} for node in nodes]

def tagged(nodes):
    """It has a tag.

    More words.
    """
    print("noise")
    for node in nodes:
        status, count = "pass" if node["tags"] else "fail", len(node["tags"])
        yield {"node": node["id"], "status": status, "reason": "tags", "evidence": {"n": count}}

def raises(nodes): raise KeyError("hunter2")
def dies(nodes): os._exit(1)
def hangs(nodes): threading.Event().wait()
def garbles(nodes): return [{"node": nodes[0]["id"], "status": True}]
def strays(nodes): return [*fine(nodes), {"node": "model.demo.other", "status": "pass"}]
def fumbles(nodes): return fine([nodes[0], nodes[0], *nodes[2:]])
'''
NAMES = ["tagged", "raises", "dies", "hangs", "garbles", "strays", "fumbles", "missing"]
POINTS = [f"{name} = checks_of_ours:{name}" for name in NAMES]
CONFIG = """
[health.registered]
hangs.timeout_secs = 1
tagged = { severity = "error", select.resource_type = ["model"] }
unwanted.severity = "off"
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    more = ["built = checks_of_ours:fine", "unwanted = checks_of_ours:hangs"]
    points = "\n".join(["[ods.health_checks]", *POINTS, *more])
    files = {
        "checks_of_ours.py": MODULE,
        "ours-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: ours\nVersion: 1\n",
        "ours-1.dist-info/entry_points.txt": points,
    }
    write_files(site, files)
    demo = Demo(tmp_path_factory.mktemp("demo"))
    demo.configure(CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        return demo.engine().check_health()


def findings(report, check):
    return {n.name: each for n in report.nodes for each in n.findings if each.check == check}


def test_a_registered_check_gates_like_a_built_in(report):
    found = findings(report, "tagged")
    assert {name: each.status for name, each in found.items()} == {
        "draft": "pass",
        "orders": "pass",
        "stg": "fail",
    }
    assert (found["stg"].source, found["stg"].evidence) == ("plugin", {"n": "0"})
    assert report.problem == "a check at severity error failed on 1 node"
    assert next(check.about for check in report.checks if check.id == "tagged") == "It has a tag."


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        ("raises", "raised KeyError"),
        ("missing", "raised AttributeError"),
        ("dies", "ended without answering"),
        ("hangs", "took longer than 1s"),
        ("garbles", "gave an answer that ODS can't read"),
        ("strays", "answered about a node that it wasn't asked about"),
    ],
)
def test_one_that_misbehaves_is_unknown_for_every_node(report, check, fault):
    found = [(each.status, each.reason) for each in findings(report, check).values()]
    assert found == [("unknown", f"the check {check} {fault}")] * 4


def test_a_node_answered_twice_or_never_is_unknown_alone(report):
    statuses = [each.status for each in findings(report, "fumbles").values()]
    assert statuses == ["unknown", "unknown", "pass", "pass"]


def test_none_replaces_a_built_in_and_one_that_is_off_is_not_run(report):
    ids = [check.id for check in report.checks]
    assert (ids.count("built"), "plugin_built" in ids, "unwanted" in ids) == (1, True, False)
