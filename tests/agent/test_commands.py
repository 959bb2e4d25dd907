"""The verbs of `ods agent` that need no language model, on the example."""

import os
import pty
import subprocess

import duckdb
import pytest
import yaml

from tests.agent.files import changed, replace_in, sources
from tests.support.commands import run, run_dbt, run_ods
from tests.support.contents import contents, differing
from tests.support.environment import ODS
from tests.support.projects import write_files

RENAME = ("agent", "rename", "stg_orders.status", "state")
RENAMED = [
    "models/intermediate/int_lines_with_vat.sql",
    "models/marts/orders.sql",
    "models/staging/_staging.yml",
    "models/staging/stg_orders.sql",
]


def in_warehouse(shop, sql):
    with duckdb.connect(shop / "shop.duckdb") as connection:
        connection.execute(sql)


def builds_as_before(shop, before):
    run_dbt("build", cwd=shop)
    after = contents(shop / "shop.duckdb")
    return differing({name: table for name, table in before.items() if name in after}, after) == []


def test_a_rename_is_shown_and_reviewed_and_written_only_on_consent(shop):
    files, tables = sources(shop), contents(shop / "shop.duckdb")
    refused = run(ODS, *RENAME, cwd=shop, expect=2)
    assert "+    orders.state as status," in refused.stdout
    assert "outcome: passed" in refused.stdout
    assert "--yes" in refused.stderr
    assert changed(files, shop) == []
    report = run_ods(*RENAME, "--yes", cwd=shop).result
    assert (report["written"], report["complete"]) == (True, True)
    assert [each["file"] for each in report["files"]] == changed(files, shop) == RENAMED
    assert builds_as_before(shop, tables)
    run_ods("agent", "rename", "stg_orders.state", "status", "-y", cwd=shop)
    assert changed(files, shop) == []


@pytest.mark.parametrize(("answer", "edited"), [("y", RENAMED), ("", [])])
def test_on_a_terminal_it_asks(shop, answer, edited):
    files, (ours, theirs) = sources(shop), pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    done = subprocess.run([ODS, *RENAME], cwd=shop, stdin=theirs, capture_output=True, text=True)
    for each in (ours, theirs):
        os.close(each)
    assert (done.returncode, changed(files, shop)) == (0, edited)
    assert done.stderr.index("+    status as state,") < done.stderr.index("Write 4 files? [y/N]")


def test_an_incomplete_rename_says_what_is_left(shop):
    macro = "{% macro is_open() %}\nstatus != 'cancelled'\n{% endmacro %}"
    model = "select order_id from {{ ref('stg_orders') }}\nwhere {{ is_open() }}"
    write_files(shop, {"macros/is_open.sql": macro, "models/open.sql": model})
    files = sources(shop)
    answer = run_ods(*RENAME, "--dry-run", cwd=shop, expect=5)
    assert (answer.codes, answer.result["complete"], changed(files, shop)) == (
        ["ODS-E1002"],
        False,
        [],
    )
    left = [(each["file"], each["line"]) for each in answer.result["left"]]
    assert left == [("macros/is_open.sql", 2), ("models/open.sql", 2)]
    assert answer.result["review"]["outcome"] == "blocked"


def test_a_column_that_only_the_table_still_has_is_left(shop):
    run_dbt("docs", "generate", cwd=shop)
    write_files(shop, {"models/staging/stg_orders.sql": ""})
    left = run_ods(*RENAME, "--dry-run", cwd=shop, expect=5).result["left"]
    assert [each["file"] for each in left] == ["models/staging/stg_orders.sql"]


def test_a_model_is_renamed(shop):
    tables = contents(shop / "shop.duckdb")
    run_ods("agent", "rename", "deliveries", "parcels", "--yes", cwd=shop)
    assert not (shop / "models/marts/deliveries.sql").exists()
    assert builds_as_before(shop, tables)
    assert contents(shop / "shop.duckdb")["parcels"] == tables["deliveries"]


def test_bad_input_gets_a_coded_error(shop):
    assert run_ods("agent", "rename", "orders.nope", "x", "-y", cwd=shop, expect=2).codes == [
        "ODS-E0203"
    ]
    assert run_ods("agent", "ask", "why?", cwd=shop, expect=4).codes == ["ODS-E0102"]
    write_files(shop, {"models/bad.yml": "models: ["})
    assert run_ods(*RENAME, "-y", cwd=shop, expect=1).codes == ["ODS-E0404"]
    assert (
        "doesn't parse" in run_ods("agent", "fix", cwd=shop, expect=5).result["left"][0]["reason"]
    )


@pytest.mark.parametrize("noticed_by", [("metadata", "refresh", "--all"), ("build",)])
def test_fix_follows_renamed_source_columns(shop, noticed_by):
    files, tables = sources(shop), contents(shop / "shop.duckdb")
    in_warehouse(
        shop,
        """alter table raw.customers rename id to customer_key;
        alter table raw.customers rename tier to "Loyalty Tier";
        alter table raw.payments rename amount_cents to cents""",
    )
    run_ods(*noticed_by, cwd=shop, expect=None)
    report = run_ods("agent", "fix", "--yes", cwd=shop).result
    assert "webshop.payments lost `amount_cents` and gained `cents`" in " ".join(report["notes"])
    assert changed(files, shop) == [
        "models/staging/_sources.yml",
        "models/staging/stg_customers.sql",
        "models/staging/stg_payments.sql",
        "snapshots/customer_tiers.sql",
    ]
    assert builds_as_before(shop, tables)
    assert contents(shop / "shop.duckdb")["stg_customers"] == tables["stg_customers"]
    assert run_ods("agent", "fix", cwd=shop).result["files"] == []


def test_fix_follows_a_column_that_a_model_renamed(shop):
    files, tables = sources(shop), contents(shop / "shop.duckdb")
    replace_in(shop / "models/staging/stg_products.sql", "as unit_cost", "as cost")
    run_ods("build", cwd=shop, expect=1)
    run_ods("agent", "fix", "--yes", cwd=shop)
    assert b"    cost as unit_cost,\n" in sources(shop)["models/marts/products.sql"]
    assert len(changed(files, shop)) == 3
    assert builds_as_before(shop, tables)


def test_fix_takes_no_column_of_other_values_for_the_lost_one(shop):
    path = shop / "models/staging/stg_products.sql"
    replace_in(path, " as unit_cost", " * 2 as double_cost")
    run_ods("build", cwd=shop, expect=1)
    report = run_ods("agent", "fix", "--yes", cwd=shop, expect=5).result
    assert report["files"] == []
    assert "models/marts/products.sql" in [each["file"] for each in report["left"]]


def test_fix_follows_a_moved_model(shop):
    (shop / "models/marts/deliveries.sql").rename(shop / "models/marts/parcels.sql")
    run_ods("build", cwd=shop, expect=2)
    run_ods("agent", "fix", "--yes", cwd=shop)
    run_dbt("build", cwd=shop)


def test_fix_leaves_what_lineage_cant_settle(shop):
    files = sources(shop)
    in_warehouse(
        shop, "alter table raw.returns drop reason; alter table raw.returns add season text"
    )
    run_ods("metadata", "refresh", "--all", cwd=shop)
    (left,) = run_ods("agent", "fix", "--yes", cwd=shop, expect=5).result["left"]
    assert (left["file"], changed(files, shop)) == ("models/staging/stg_returns.sql", [])
    command = ("agent", "rename", "logistics.returns.reason", "season")
    assert " ".join(command) in left["reason"]
    (file,) = run_ods(*command, "--dry-run", cwd=shop).result["files"]
    assert "season as reason" in file["diff"]


def test_document_and_test_add_to_the_yaml(shop):
    write_files(shop, {"models/docs.md": "{% docs email %}Where to write.{% enddocs %}"})
    described = """        columns:
          - {name: email, description: "{{ doc('email') }}"}
          - {name: full_name, description: "As typed: 'any' # text"}
"""
    text = (shop / "models/staging/_sources.yml").read_text()
    write_files(
        shop, {"models/staging/_sources.yml": text.replace("        columns:\n", described, 1)}
    )
    replace_in(
        shop / "models/staging/stg_customers.sql",
        "lower(email) as email",
        "email, upper(full_name) as loud",
    )
    files = sources(shop)
    run_ods("agent", "document", "--yes", cwd=shop)
    assert changed(files, shop) == ["models/marts/_marts.yml", "models/staging/stg_customers.yml"]
    (model,) = yaml.safe_load((shop / "models/staging/stg_customers.yml").read_text())["models"]
    assert model["columns"] == [
        {"name": "full_name", "description": "As typed: 'any' # text"},
        {"name": "email", "description": "{{ doc('email') }}"},
    ]
    run_dbt("compile", cwd=shop)
    gaps = [gap for gap in run_ods("erd", "validate", cwd=shop).result["gaps"] if gap["yaml"]]
    assert len(run_ods("agent", "test", "--yes", cwd=shop).result["notes"]) == len(gaps) == 3
    run_dbt("build", cwd=shop)
    assert run_ods("agent", "document", cwd=shop).result["files"] == []
    now = sources(shop)
    for name, before in files.items():
        remaining = iter(now[name])
        assert all(byte in remaining for byte in before), name
    left = {gap["message"] for gap in run_ods("erd", "validate", cwd=shop).result["gaps"]}
    assert not left & {gap["message"] for gap in gaps}
