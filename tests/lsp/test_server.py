"""`ods lsp` on the example, through a real client."""

import asyncio
import random

import duckdb
import pytest
from pygls.exceptions import JsonRpcException

from tests.lsp.client import editing
from tests.support.commands import run_ods
from tests.support.projects import copy_example, write_files

CUSTOMERS, ORDERS = "models/marts/customers.sql", "models/marts/orders.sql"
STG_ORDERS, STG_PAYMENTS = "models/staging/stg_orders.sql", "models/staging/stg_payments.sql"
DAILY, PAYMENTS = "models/reports/daily_revenue.sql", "models/marts/payments.sql"
LOOP = "models/loop.sql"
MORE = {
    LOOP: (
        "{# 😀 é\f #}\r\n{% set channels = ['web', 'app'] %}\r\nselect /* 😀 */ customer_id,\r\n"
        "{%- for each in channels %}\r\n"
        "  count(*) filter (channel = '{{ each }}' and status != '') as {{ each }}_orders,\r\n"
        "{%- endfor %}\r\n"
        "{% if target.name == 'nowhere' %} {{ ref('absent') }}, nothing, {% endif %}"
        "1 as one\r\nfrom {{ ref('stg_orders') }} group by 1\r\n"
    ),
    "models/asks.sql": (
        "select sku, {{ adapter.get_columns_in_relation(ref('products')) | length }} as n\n"
        "from {{ ref('products') }}"
    ),
    "models/off.sql": "{{ config(enabled=false) }} select nope from {{ ref('absent') }}",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory, quick_start):
    root = copy_example(tmp_path_factory.mktemp("lsp").resolve() / "the shop")
    write_files(root, MORE)
    run_ods("build", cwd=root)
    return root


@pytest.fixture(scope="module")
def server(project):
    # A DuckDB file admits one process, so a server that connected would fail.
    with (
        duckdb.connect(project / "shop.duckdb"),
        editing(project, workspace=project.parent) as editor,
    ):
        editor.diagnostics(ORDERS)
        yield editor


@pytest.fixture
def editor(server):
    yield server
    server.close_all()


@pytest.mark.parametrize(
    ("path", "at", "place"),
    [
        (CUSTOMERS, "ref('ord‸ers')", "orders.sql:1:"),
        (CUSTOMERS, "r‸ef('countries')", "countries.csv:1:"),
        (STG_ORDERS, "'ord‸ers'", "_sources.yml:11:orders"),
        (STG_PAYMENTS, "eur‸os(", "euros.sql:1:euros"),
        (CUSTOMERS, "left join spen‸ding", "customers.sql:1:spending"),
        (CUSTOMERS, "spending.order_co‸unt", "customers.sql:4:order_count"),
        (CUSTOMERS, "max(pla‸ced_on)", "orders.sql:6:placed_on"),
        (CUSTOMERS, "countries.reg‸ion", "countries.csv:1:region"),
        (ORDERS, "orders.placed_on‸", "stg_orders.sql:6:placed_on"),
        (STG_ORDERS, "‸id as", "_sources.yml:13:id"),
        (STG_PAYMENTS, "amount_c‸ents", "_sources.yml:16:payments"),
        (LOOP, "and sta‸tus", "stg_orders.sql:5:status"),
        (
            "models/marts/order_lines.sql",
            "lines.net‸_amount",
            "int_lines_with_vat.sql:9:net_amount",
        ),
        ("models/marts/_marts.yml", "field: cust‸omer_id", "stg_customers.sql:2:customer_id"),
        ("models/reports/_exposures.yml", "daily_‸revenue", "daily_revenue.sql:1:"),
        (CUSTOMERS, "sel‸ect", None),
    ],
)
def test_definition(editor, path, at, place):
    assert editor.definition(path, at) == place


def test_references(editor):
    assert editor.references(ORDERS, "orders.pla‸ced_on") == [
        "_marts.yml:24:placed_on",
        "customers.sql:5:placed_on",
        "orders.sql:6:placed_on",
        "daily_revenue.sql:2:placed_on",
        "daily_revenue.sql:8:placed_on",
        "stg_orders.sql:6:placed_on",
    ]
    assert editor.references(CUSTOMERS, "with spen‸ding", declaration=False) == [
        "customers.sql:25:spending"
    ]
    assert len(editor.references("macros/euros.sql", "eur‸os")) == 5
    assert editor.references(STG_PAYMENTS, "'pay‸ments'") == ["stg_payments.sql:7:payments"]
    assert editor.references(DAILY, "'ord‸ers'") == [
        "customers.sql:7:orders",
        "daily_revenue.sql:6:orders",
        "paid_orders_are_paid_in_full.sql:2:orders",
    ]


def test_hover(editor):
    title, description, origin = editor.hover(DAILY, "sum(net_am‸ount)").split("\n\n")
    assert (title.lower(), description) == (
        "orders.net_amount: decimal(12,2)",
        "Euros, without VAT.",
    )
    assert origin.startswith("From int_order_totals.net_amount\nOriginally from countries.vat_pct")
    assert "From orders.placed_on" in editor.hover(CUSTOMERS, "as last_‸order_on")
    assert "Finance relies" in editor.hover(DAILY, "'ord‸ers'")
    assert "euros(cents)" in editor.hover(STG_PAYMENTS, "eu‸ros")


SPENDING = ["customer_id", "order_count", "last_order_on", "lifetime_value"]
OF_STG_ORDERS = ["order_id", "customer_id", "channel", "status", "placed_on"]


@pytest.mark.parametrize(
    ("path", "old", "new", "labels"),
    [
        (CUSTOMERS, "spending.last_order_on", "spending.‸", SPENDING),
        (CUSTOMERS, "spending.last_order_on,", "spending.la‸", SPENDING),
        (CUSTOMERS, "spending.last_order_on,", "max(spending.‸", SPENDING),
        (CUSTOMERS, "= customers.customer_id", "= spending.‸", SPENDING),
        (CUSTOMERS, "left join spending", "left join ‸", ["spending"]),
        (LOOP, "and status", "and ‸", OF_STG_ORDERS),
        (ORDERS, "orders.channel,", "orders.‸ ) ( broken from", OF_STG_ORDERS),
        ("models/new.sql", "", "select ‸ from {{ ref('stg_orders') }}", OF_STG_ORDERS),
        (STG_ORDERS, "source('webshop', 'orders') }}", "source('‸", ["logistics", "webshop"]),
        (STG_ORDERS, "'webshop', 'orders'", "'logistics', '‸'", ["returns", "shipments"]),
        (DAILY, "channel,", "{{ eu‸", ["ref", "source", "var", "config", "euros"]),
    ],
)
def test_completion(editor, path, old, new, labels):
    assert sorted(editor.completions(path, old, new)) == sorted(labels)


def test_completion_of_refs_and_of_a_macros_argument(editor):
    labels = editor.completions(DAILY, "'orders') }}", "'stg_‸")
    assert {"stg_orders", "countries", "customer_tiers"} < {*labels}
    assert "shipments" not in labels
    assert "amount_cents" in editor.completions(STG_PAYMENTS, "'amount_cents'", "'am‸'")


def test_untouched_files_have_no_diagnostics(editor, project):
    files = (p for kind in ("sql", "yml") for p in project.rglob(f"*.{kind}"))
    paths = [str(p.relative_to(project)) for p in files if "target" not in p.parts]
    assert {path: found for path in paths if (found := editor.diagnostics(path))} == {}


@pytest.mark.parametrize(
    ("path", "old", "new", "marked", "words"),
    [
        (
            DAILY,
            "where status",
            "where staus",
            "staus",
            "not a column of orders. Did you mean status?",
        ),
        (DAILY, "'orders'", "'ordrs'", "ordrs", "no model, seed or snapshot `ordrs`"),
        (STG_ORDERS, "'orders'", "'nope'", "nope", "no source `webshop.nope`"),
        (CUSTOMERS, "max(placed_on)", "max(tier)", "tier", "not a column of orders"),
        (CUSTOMERS, "(spending.order_count", "(spending.status", "status", "not a column here"),
        (LOOP, "and status", "and state", "state", "not a column of stg_orders"),
        (LOOP, "1 as one", "{% for x in [1] %}\r\n{{ x }} + nope as one{% endfor %}", "nope", ""),
        (DAILY, "sum(net_amount)", "sum({{ euros('cents') }})", "cents", "not a column"),
        (DAILY, "sum(net_amount)", "sum({{ 'ce' ~ 'nts' }})", "{{ 'ce' ~ 'nts' }}", "`cents`"),
        (PAYMENTS, "where paid_at", "where paid", "paid", "not a column of stg_payments"),
        ("models/asks.sql", "select sku", "select skew as sku", "skew", "not a column of products"),
        ("models/new.sql", "", "select nope from {{ ref('orders') }}", "nope", "not a column"),
        ("models/marts/_marts.yml", "'stg_customers'", "'gone'", "gone", "no model"),
        (ORDERS, "orders.channel,", "orders.channel, 1 as extra,", "extra", "its contract lacks"),
        (ORDERS, "as integer) as items", "as text) as items", "items", "contract has `items`"),
        (STG_ORDERS, "as placed_on", "as day", "day", "breaks orders"),
    ],
)
def test_a_fault_is_marked_as_it_is_typed(editor, path, old, new, marked, words):
    found = editor.diagnostics(path, old, new)
    assert any(each[:2] == ("Error", marked) and words in each[2] for each in found), found
    assert {each[1] for each in found} == {marked}


def test_a_sources_column_is_only_as_last_seen(editor):
    ((severity, marked, _),) = editor.diagnostics(STG_ORDERS, "    channel,", "    new as channel,")
    assert (severity, marked) == ("Warning", "new")


def test_an_unsaved_edit_reaches_its_readers(editor):
    editor.type(STG_ORDERS, "    channel,", "    channel as medium,")
    assert [each[1] for each in editor.diagnostics(LOOP)] == ["channel"]
    assert editor.diagnostics(LOOP, "(channel =", "(medium =") == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("    channel,", "    channel, (("),
        ("    channel,", "    channel, {{ "),
        ("    channel,", "    channel, {% if "),
        ("    channel,", "    channel, '"),
        ("    channel,", "    {{ run_query('select 1') }} as channel, nope,"),
        ("    channel,", "    {{ no_such_macro() }},"),
        ("select", "{% set x = [1] %}{% for n in x %}{% do x.append(n) %}{% endfor %}select"),
        ("    channel,", "    channel, {% if false %}{{ ref('absent') }}{% endif %}"),
        ("from {{ source('webshop', 'orders') }}", "from somewhere.else_"),
        ("from {{ source('webshop', 'orders') }}", ""),
    ],
)
def test_what_cant_be_told_is_not_marked(editor, old, new):
    assert editor.diagnostics(STG_ORDERS, old, new) == []


def test_a_ref_in_prose_or_in_another_project_is_not_marked(editor):
    assert editor.diagnostics("models/marts/_marts.yml", "Euros, w", "Not ref('absent'), w") == []
    assert (
        editor.diagnostics("../other/models/a.sql", "", "select 1 from {{ ref('theirs') }}") == []
    )


def test_no_half_typed_text_breaks_a_request(editor):
    chance = random.Random(1)
    for path in (
        CUSTOMERS,
        LOOP,
        PAYMENTS,
        "models/marts/_marts.yml",
        "snapshots/customer_tiers.sql",
    ):
        whole = editor.read(path)
        for _ in range(12):
            start = chance.randrange(len(whole))
            text = whole[:start].rstrip("\r") + "‸" + whole[start + chance.choice([1, 9, 9999]) :]
            editor.completions(path, editor.read(path), text)
            for ask in (editor.hover, editor.definition, editor.references):
                ask(path, text)
            editor.lenses(path)
            editor.diagnostics(path)
    assert not [each for each in editor.client.messages if "error" in each.message.lower()]


def test_the_lens_says_what_saving_rebuilds(editor):
    path = "models/staging/stg_products.sql"
    assert editor.lenses(path)[0].startswith("An edit rebuilds up to 5 nodes")
    editor.type(path, "select", "-- a comment\nSELECT")
    assert editor.lenses(path) == ["Saving rebuilds nothing"]
    editor.type(path, "    title,", "    upper(title) as title,")
    assert editor.lenses(path)[0].startswith("Saving rebuilds 2 nodes, about ")
    assert editor.lenses(path)[0].endswith("s: stg_products, products")


def test_rename_starts_at_the_first_model_with_the_name(editor):
    editor.type(LOOP, "select", "select -- 😀 unsaved\r\n")
    texts = editor.rename(LOOP, "and sta‸tus", "state")
    assert texts[LOOP] == editor.read(LOOP).replace("and status", "and state")
    assert "    status as state,\n" in texts[STG_ORDERS]
    assert "orders.state as status" in texts[ORDERS]
    assert "- name: state" in texts["models/staging/_staging.yml"]
    assert DAILY not in texts


def test_rename_of_a_name_inside_one_query(editor):
    editor.type(DAILY, "group by", "and 0 < (select n from (select 1 as n)) group by")
    texts = editor.rename(DAILY, "select ‸n from", "m")
    assert texts == {
        DAILY: editor.read(DAILY).replace("n from (select 1 as n", "m from (select 1 as m")
    }


def test_rename_of_a_model_moves_its_file(editor):
    texts = editor.rename("models/reports/carrier_scorecard.sql", "'deliv‸eries'", "parcels")
    assert texts["models/marts/deliveries.sql"] == "models/marts/parcels.sql"
    assert "ref('parcels')" in texts["models/reports/carrier_scorecard.sql"]
    assert "deliveries" not in texts["models/marts/_marts.yml"]


def test_a_rename_that_is_refused_or_incomplete_says_so(editor):
    with pytest.raises(JsonRpcException, match="orders has a contract"):
        editor.rename(CUSTOMERS, "where sta‸tus", "state")
    with pytest.raises(JsonRpcException, match="ODS-E1001"):
        editor.rename(STG_ORDERS, "as placed‸_on", "no good")
    assert "as way" in editor.rename(PAYMENTS, "order_id, met‸hod", "way")[STG_PAYMENTS]
    editor.rename("models/intermediate/int_order_payments.sql", "sum(am‸ount)", "euros")
    editor.until(lambda: any("rename is incomplete" in e.message for e in editor.client.messages))


def test_saved_faults_show_in_closed_files_and_a_project_that_doesnt_parse_still_serves(editor):
    editor.type(STG_ORDERS, "as placed_on", "as day")
    editor.save(STG_ORDERS)
    assert editor.until(lambda: editor.published(ORDERS))[0][:2] == ("Error", "placed_on")
    editor.type(DAILY, "'orders'", "'gone'")
    editor.save(DAILY)
    editor.until(lambda: any("doesn't parse" in e.message for e in editor.client.messages))
    assert [each[1] for each in editor.diagnostics(DAILY)] == ["gone"]
    assert editor.diagnostics(CUSTOMERS, "max(placed_on)", "{{ euros('nope') }}")[0][1] == "nope"
    with pytest.raises(JsonRpcException, match="doesn't parse"):
        editor.rename(STG_ORDERS, "as d‸ay", "placed_on")
    for path, old, new in ((DAILY, "'gone'", "'orders'"), (STG_ORDERS, "as day", "as placed_on")):
        editor.type(path, old, new)
        editor.save(path)
    editor.until(lambda: not editor.published(ORDERS))


def test_a_project_that_has_never_parsed_shows_where(tmp_path):
    root = copy_example(tmp_path / "shop")
    write_files(root, {"models/bad.sql": "select 1\nfrom {{ ref('absent') }}"})
    with editing(root) as editor:
        assert editor.until(lambda: editor.published("models/bad.sql"))[0][:2] == (
            "Error",
            "absent",
        )
        assert editor.hover(DAILY, "sta‸tus") is None
        (root / "models/bad.sql").unlink()
        assert "orders.status" in editor.until(lambda: editor.hover(DAILY, "sta‸tus"))
        write_files(root, {"models/bad.yml": "models:\n  - name: a\n   meta: {}\n"})
        assert editor.until(lambda: editor.published("models/bad.yml"))[0][1] == "   meta: {}"


def test_the_server_leaves_during_a_parse_that_never_ends(tmp_path):
    root = copy_example(tmp_path / "shop")
    loop = "{% for i in range(99999) %}"
    write_files(root, {"models/endless.sql": loop * 3 + "{% endfor %}" * 3})
    with editing(root) as editor:
        editor.type(DAILY)
        editor.wait(asyncio.sleep(1))
    assert editor.client.stopped


def test_a_folder_with_no_project_gets_empty_answers(tmp_path):
    with editing(tmp_path) as editor:
        editor.type("query.sql", "", "select a from b")
        assert editor.hover("query.sql", "select ‸a") is None
