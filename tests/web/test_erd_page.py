from itertools import combinations
from xml.etree import ElementTree

import pytest

from ods_engine.features.dashboard import entity_diagram
from ods_web.erd_drawing import draw
from tests.web.history import MARKUP, MARKUP_COLUMN
from tests.web.serving import client_of


def outline(diagram):
    links = [{**each, "evidence": len(each["evidence"])} for each in diagram["relationships"]]
    return [entity["id"] for entity in diagram["entities"]], links


@pytest.mark.parametrize(
    ("query", "infer", "scope"),
    [
        ("", True, {}),
        ("inferred=0&all=1", False, {"all": True}),
        ("select=orders,+Products&depth=2", True, {"select": ["orders", "products"], "depth": 2}),
    ],
)
def test_the_diagram_is_that_of_erd_generate(client, history, query, infer, scope):
    expected = history.engine().erd(infer=infer).generate(**scope).erd.model_dump(mode="json")
    answer = client.get(f"/api/erd?{query}")
    assert expected["relationships"]
    assert outline(answer.json()["erd"]) == outline(expected)
    assert "test.shop." not in answer.text


def test_each_untested_relationship_has_a_number_and_its_test(client):
    page = client.get("/api/erd").json()
    links = page["erd"]["relationships"]
    for link, number in zip(links, page["numbers"], strict=True):
        assert (number is None) == (link["basis"] in ("tested", "declared"))
        if number is not None:
            gap, ends = page["missing"][number - 1], ("from", "from_columns", "to", "to_columns")
            assert link["from"].endswith(gap["from"]) and link["to"].endswith(gap["to"])
            assert gap["basis"] == link["basis"] and gap["to"] in gap["summary"]
            assert not gap["suggestion"] or all(gap["suggestion"][e] == link[e] for e in ends)
    suggested = [gap["suggestion"] for gap in page["missing"] if gap["suggestion"]]
    assert "relationships:" in suggested[0]["snippet"]
    assert suggested[0]["add_under"].endswith(".yml")
    assert len(page["missing"]) + len(page["known"]) == len(links)
    assert "relationships:" in client.get("/erd?tab=missing").text


def test_boxes_never_overlap_and_a_large_scope_is_drawn_in_part(history, monkeypatch):
    dashboard = history.engine().dashboard()
    with client_of(dashboard) as client:
        page = entity_diagram.erd_page(dashboard.view, entity_diagram.ErdQuery(all=True))
        boxes, curves = draw(page, all_columns=True)
        assert (len(boxes), len(curves)) == (page.total_entities, len(page.erd.relationships))
        for a, b in combinations(boxes, 2):
            beside = a.x + a.width < b.x or b.x + b.width < a.x
            assert beside or a.y + a.height < b.y or b.y + b.height < a.y
        monkeypatch.setattr(entity_diagram, "MAX_DRAWN", 2)
        assert "the 2 entities nearest to orders" in client.get("/erd?select=orders&depth=9").text


def test_markup_stays_text(client):
    for path in ("/erd?columns=all&all=1", "/erd/detail?all=1&entity=model.shop.products"):
        text = client.get(path).raise_for_status().text
        assert "&lt;" in text
        assert MARKUP not in text
        assert MARKUP_COLUMN not in text


def test_odd_requests(client):
    page = client.get("/api/erd?select=nowhere").json()
    assert (page["unknown"], page["erd"]["entities"]) == (["nowhere"], [])
    statuses = {
        "/erd?select=nowhere": 200,
        "/erd?tab=table&page=9": 200,
        "/erd?depth=-1": 400,
        "/api/erd?depth=deep": 400,
        "/erd/detail?relationship=-1": 404,
        "/erd/detail": 404,
    }
    assert {path: client.get(path).status_code for path in statuses} == statuses


@pytest.mark.services
def test_choosing_and_exporting(page, server):
    page.goto(f"{server}/erd?select=orders")
    panel = page.get_by_role("complementary", name="Details")
    page.get_by_role("button", name="orders", exact=True).click()
    panel.get_by_text("Primary key").wait_for()
    page.locator("#erd .link.tested").first.focus()
    page.keyboard.press("Enter")
    panel.get_by_text("relationships on").wait_for()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export SVG").click()
    texts = ElementTree.parse(download.value.path()).iterfind(".//{*}text[@fill]")
    assert "orders" in [text.text for text in texts]
    page.get_by_label("Hide inferred").check()
    page.wait_for_url("**/erd?select=orders&depth=1&inferred=0")
    assert page.locator("#erd .link.inferred").count() == 0
