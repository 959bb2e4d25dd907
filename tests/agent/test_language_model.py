"""`ods agent fix` and `ask`, against a local server of the real protocol."""

import json

import pytest

from tests.agent.files import changed, replace_in, sources
from tests.agent.model_server import model_server
from tests.support.commands import run_dbt, run_ods

FILE = "models/marts/products.sql"
SECRETS = {"DBT_ENV_SECRET_TOKEN": "hunter2-of-dbt", "OPENAI_API_KEY": "sk-not-for-this-server"}


def proposal(old, new, file=FILE):
    edits = [{"file": file, "old": old, "new": new}]
    return "final_result", {"explanation": "The column is called title.", "edits": edits}


RIGHT = proposal("    name as title,", "    title,")


@pytest.fixture
def broken(shop):
    replace_in(shop / FILE, "    title,", "    name as title, -- hunter2-of-dbt")
    run_ods("build", cwd=shop, expect=1)
    return shop


def test_wrong_proposals_are_refused_and_the_right_one_is_offered(broken):
    wrong = {
        "exactly once": proposal("nowhere", "x"),
        "not one of the project's models": proposal("shop", "x", file="profiles.yml"),
        "`../x.sql` is not one": proposal("a", "b", file="../x.sql"),
        "no hook": proposal("select", "{{ config(post_hook='drop table x') }} select"),
        "neither what failed": proposal(
            "count(*) as parcels", "1 as parcels", "models/reports/carrier_scorecard.sql"
        ),
        "changes nothing": proposal("name as", "name as"),
        "`label` is not a column": proposal("name as", "label as"),
        "the review refuses it: category_margins reads products.category": proposal(
            "name as title, -- ", "title, -- "
        ),
    }
    *_, last = wrong.values()
    last[1]["edits"].append({"file": FILE, "old": "    category,\n", "new": ""})
    files = sources(broken)
    with model_server(*wrong.values(), RIGHT) as server:
        env = server.env | SECRETS | {"ODS__AGENT__MAX_STEPS": "9"}
        report = run_ods("agent", "fix", "--yes", cwd=broken, env=env).result
    for words, request in zip(wrong, server.requests[1:], strict=True):
        assert words in request["messages"][-1]["content"]
    assert (report["complete"], report["review"]["outcome"]) == (True, "passed")
    assert changed(files, broken) == [FILE]
    run_dbt("build", cwd=broken)
    sent = json.dumps(server.requests) + str(server.keys)
    assert "name as title" in sent
    assert "Columns of stg_products: sku" in sent
    assert not [each for each in (*SECRETS.values(), "Belgium", "2025-03-04") if each in sent]


def test_steps_are_bounded_and_nothing_unreviewed_is_written(broken):
    files = sources(broken)
    with model_server(proposal("name as", "label as")) as server:
        env = server.env | {"ODS__AGENT__MAX_STEPS": "3"}
        answer = run_ods("agent", "fix", "--yes", cwd=broken, env=env, expect=5)
    assert len(server.requests) == 3
    assert "`label` is not a column" in answer.result["warnings"][0]
    assert (answer.result["files"], changed(files, broken)) == ([], [])
    # The server is gone now.
    answer = run_ods("agent", "fix", "--yes", cwd=broken, env=env, expect=5)
    assert "can't be reached" in answer.result["warnings"][0]
    assert answer.result["left"][0]["file"] == FILE


def test_no_model_is_called_for_what_lineage_settles(shop):
    replace_in(shop / "models/staging/stg_products.sql", "as unit_cost", "as cost")
    run_ods("build", cwd=shop, expect=1)
    with model_server(500) as server:
        assert run_ods("agent", "fix", "--dry-run", cwd=shop, env=server.env).result["files"]
    assert server.requests == []


def test_ask_answers_with_the_tools(shop):
    calls = [("ods_get_node", {"node": "nope"}), ("ods_get_node", {"node": "daily_revenue"})]
    with model_server(*calls, "From orders.\x1b[2J") as server:
        env = server.env | SECRETS | {"KEY": "its-own", "ODS__AGENT__API_KEY__SECRET": "env:KEY"}
        result = run_ods("agent", "ask", "Is it hunter2-of-dbt?", cwd=shop, env=env).result
    assert (result["answer"], result["tools"]) == ("From orders.\x1b[2J", ["ods_get_node"] * 2)
    said = [request["messages"][-1]["content"] for request in server.requests]
    assert said[0] == "Is it [value removed]?"
    assert "ODS-E0203" in said[1]
    assert "net_amount" in said[2]
    assert server.keys == {"Bearer its-own"}
    tools = json.dumps(server.requests[0]["tools"])
    assert "ods_lineage" in tools
    assert "ods_review_change" not in tools


@pytest.mark.parametrize(
    ("answer", "words"),
    [(500, "HTTP status 500"), (b"<html>", "no usable answer"), (("ods_health", {}), "in 8 steps")],
)
def test_a_model_that_fails_gets_a_coded_error(built_example, answer, words):
    with model_server(answer) as server:
        done = run_ods("agent", "ask", "Why?", cwd=built_example, env=server.env, expect=1)
    assert done.codes == ["ODS-E1003"]
    assert words in done.envelope["diagnostics"][0]["message"]
    assert "Traceback" not in done.stderr
