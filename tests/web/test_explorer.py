"""The explorer's JSON, and its layout."""

import random
import shutil
from collections import defaultdict
from itertools import pairwise

import pytest

from ods_engine.features.dashboard import graph_layout
from ods_engine.features.dashboard.graph_layout import arrange
from ods_web.guard import Access
from tests.web.graphs import altered
from tests.web.history import MARKUP_COLUMN, SECRET
from tests.web.serving import client_of


def tangle(seed):
    chance = random.Random(seed)
    nodes = [f"n{number:02}" for number in range(40)]
    return nodes, [tuple(sorted(chance.sample(nodes, 2))) for _ in range(15 + 12 * seed)]


def assert_arranged(spots, nodes, edges):
    assert sorted(spots) == sorted(nodes)
    assert all(spots[a].part == spots[b].part and spots[a].layer < spots[b].layer for a, b in edges)
    orders = defaultdict(list)
    for spot in sorted(spots.values()):
        orders[spot.part, spot.layer].append(spot.order)
    assert all(found == list(range(len(found))) for found in orders.values())


@pytest.mark.parametrize("seed", range(4))
def test_every_edge_runs_forward_whatever_order_the_graph_comes_in(seed, caplog):
    nodes, edges = tangle(seed)
    spots = arrange(nodes, edges)
    assert_arranged(spots, nodes, edges)
    assert arrange(nodes[::-1], edges[::-1] + edges) == spots
    assert caplog.messages == []


def test_edges_that_need_not_cross_do_not():
    spots = arrange("abcxyz", ["az", "by", "cx", "ay", "bx"])
    left, right = (sorted(layer, key=lambda name: spots[name].order) for layer in ("abc", "xyz"))
    assert "".join(left + right) in ("abczyx", "cbaxyz")


def test_loops_and_lone_nodes_are_placed(caplog):
    spots = arrange("abcde", ["ab", "bc", "ca", "bb", "dd", ("a", "elsewhere")])
    assert_arranged(spots, "abcde", ["ab", "bc"])
    assert [spots[name].part for name in "ade"] == [0, 1, 2]
    assert (arrange([], []), caplog.messages) == ({}, [])


@pytest.mark.parametrize(
    "program", ["import os; os._exit(134)", "input()\nwhile True: pass", "print"]
)
def test_a_layout_process_that_dies_or_hangs_leaves_a_plain_layout(monkeypatch, caplog, program):
    monkeypatch.setattr(graph_layout, "_PROGRAM", program)
    monkeypatch.setattr(graph_layout, "PATIENCE_SECS", 0.2)
    nodes, edges = tangle(3)
    assert_arranged(arrange(nodes, edges), nodes, edges)
    assert "plain layout" in caplog.text


def test_a_long_chain_past_the_size_limit_is_laid_out_plainly(monkeypatch, caplog):
    monkeypatch.setattr(graph_layout, "_EFFORTS", graph_layout._EFFORTS[:1])
    nodes = [f"{number:04}" for number in range(2000)]
    assert arrange(nodes, pairwise(nodes))[nodes[-1]] == (0, 1999, 0)
    assert caplog.messages == []


def test_the_graph_is_the_commands_with_a_place_for_each_node(client, history):
    answer = client.get("/api/graph")
    graph, document = answer.json(), history.engine().lineage().document().model_dump(mode="json")
    assert {key: graph[key] for key in document} == document
    spots = {
        key: graph_layout.NodePosition(*each["spot"]) for key, each in graph["details"].items()
    }
    edges = [(edge["from"], edge["to"]) for edge in graph["node_edges"]]
    assert_arranged(spots, [n["id"] for n in graph["nodes"]], [(a, b) for a, b in edges if a != b])
    assert graph["details"]["source.shop.webshop.orders"]["selector"] == "source:webshop.orders"
    assert graph["details"]["model.shop.daily_revenue"]["exposures"] == ["weekly_trading_review"]
    assert SECRET not in answer.text


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ("ORDERS", ["orders", "webshop.orders"]),
        ("net daily", []),
        ("rev daily", ["daily_revenue", "daily_revenue.channel"]),
        ("<b>", [f"products.{MARKUP_COLUMN}"]),
        (" ", []),
    ],
)
def test_search(client, query, labels):
    hits = client.get("/api/search", params={"q": query, "limit": 2}).json()
    assert [hit["label"] for hit in hits] == labels


def test_a_node_has_its_columns_inputs(client):
    found = client.get("/api/node?id=stg_orders").json()
    assert found["node"]["id"] == "model.shop.stg_orders"
    assert found["lineage"]["outputs"][0]["inputs"] == [
        [
            {"relation": ["shop", "raw", "orders"], "column": "id"},
            {"type": "direct", "subtype": "identity"},
        ]
    ]
    assert client.get("/api/node?id=seed.shop.countries").json()["lineage"] is None


def test_a_node_has_the_keys_of_its_joins(client):
    joins = client.get("/api/node?id=model.shop.orders").json()["lineage"]["join_keys"]
    sides = [join["left"] + join["right"] for join in joins]
    assert sorted(sorted((c["relation"][-1], c["column"]) for c in side) for side in sides) == [
        [("int_order_payments", "order_id"), ("stg_orders", "order_id")],
        [("int_order_totals", "order_id"), ("stg_orders", "order_id")],
    ]


def test_a_columns_impact_is_the_commands(client, history):
    found = client.get("/api/impact?node=stg_orders&column=CHANNEL&kind=removed").json()
    report = history.engine().lineage().impact(["stg_orders.channel=removed"])
    report = report.model_dump(mode="json")
    assert found == {
        "change": report["changes"][0],
        "impact": report["impact"],
        "run": report["run"],
    }
    assert found["impact"]["nodes"]["model.shop.orders"]["verdict"] == "breaks"


def test_a_change_of_rows_reaches_every_reader(client):
    found = client.get("/api/impact?node=orders").json()
    readers = ["customer_cohorts", "customers", "daily_revenue"]
    assert (found["change"]["change"], found["run"]) == (
        "rows",
        [f"model.shop.{n}" for n in readers],
    )


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/lineage?node=nowhere", 404),
        ("/api/node?id=nowhere", 404),
        ("/api/node", 400),
        ("/api/search", 400),
        ("/api/search?q=a&limit=0", 400),
        (f"/api/search?q={'a' * 501}", 400),
        ("/api/impact?node=nowhere", 404),
        ("/api/impact?node=orders&column=nothing", 400),
        ("/api/impact?node=orders&column=status&kind=painted", 400),
    ],
)
def test_bad_requests(client, path, status):
    assert client.get(path).status_code == status


def test_the_overlay_is_the_plan(client, history):
    overlay = client.get("/api/lineage/overlay").json()
    plan = history.engine().plan()
    decisions = {key: node["decision"] for key, node in overlay["nodes"].items()}
    assert decisions == {entry.node: entry.action for entry in plan.plan.entries}
    assert (overlay["state"], overlay["based_on"]) == ("recorded", plan.based_on)
    assert overlay["counts"] == {"build": plan.build, "reuse": plan.reuse}
    assert "taken on trust" in overlay["warnings"][-1]

    edited, mended = (overlay["nodes"][f"model.shop.{name}"] for name in ("deliveries", "products"))
    assert [part["name"] for part in edited["components"] if part["changed"]] == ["sql"]
    assert edited["why_href"] == "state/plan?node=model.shop.deliveries"
    assert (mended["relation"], edited["relation"]) == ("not checked", None)
    assert mended["last_built"]["run_id"] == history.runs["fixed"]
    assert mended["last_built"]["snapshot"] == plan.based_on


def test_without_a_store_nothing_was_ever_built(history, tmp_path):
    engine = altered(history, tmp_path, orders={"language": "python"})
    with client_of(engine.dashboard()) as client:
        overlay = client.get("/api/lineage/overlay").json()
    assert (overlay["state"], list(overlay["counts"])) == ("no_store", ["never_built"])
    orders = overlay["nodes"]["model.shop.orders"]
    assert (orders["why_href"], orders["opaque"]) == (None, "it is a Python model")


def test_a_damaged_store_leaves_the_graph_and_names_no_path_beyond_loopback(history, tmp_path):
    engine = altered(history, tmp_path)
    (tmp_path / ".ods").mkdir()
    shutil.copy(history.root / "README.md", tmp_path / ".ods/state.db")
    with client_of(engine.dashboard(), Access(remote=True)) as client:
        paths = ("lineage/overlay", "graph", "lineage/impact?column=orders.status&change=drop")
        answers = [client.get(f"/api/{path}") for path in paths]
    overlay = answers[0].json()
    assert (overlay["state"], list(overlay["counts"])) == ("error", ["unknown"])
    assert all(each.is_success and "state.db" not in each.text for each in answers)
