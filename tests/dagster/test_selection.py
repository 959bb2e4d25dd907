"""Which of dbt's nodes a Dagster selection stands for. No dbt runs."""

import copy

import pytest
from dagster_dbt import DagsterDbtTranslatorSettings

from dagster_ods.definition import DbtDefinition
from dagster_ods.selection import nodes_to_run
from tests.dagster.shop import ASSETS, Prefixed, ods_assets

ORDERS_CHECKS = {"unique on orders.id", "not_null on orders.euros", "no_refunds"}
ORDERS_CHECKS |= {"accepted_values on orders.euros", "relationships on orders.customer"}
SOURCE_TEST, VIEW_CHECK = "unique on raw.orders.id", "not_null on stg_orders.id"
MODELS = {name.replace("_v", ".v") for name in ASSETS}
EVERYTHING = {*MODELS, *ORDERS_CHECKS, SOURCE_TEST, VIEW_CHECK}
EVERYTHING |= {"known_countries", "arithmetic", "sums_orders"}


def chosen(manifest, names=None, *, checks=True, settings=None, decorator=None, **args):
    translator = Prefixed(DagsterDbtTranslatorSettings(**(settings or {})))
    assets = ods_assets(manifest, translator=translator, **(decorator or {}))
    keys = {key for key in assets.keys if names is None or key.path[-1] in names}
    check_keys = {key for key in assets.check_keys if key.asset_key in keys and checks is True}
    if isinstance(checks, str):
        check_keys = {key for key in assets.check_keys if key.name == checks}
    definition = DbtDefinition(assets.subset_for(keys, check_keys))
    nodes = nodes_to_run(definition, keys, check_keys, **args)
    return {definition.project.label(node) for node in definition.project.in_order(nodes)}


def test_the_whole_definition_is_all_that_dbt_build_runs(manifest):
    assert chosen(manifest) == EVERYTHING
    assert chosen(manifest, settings={"enable_asset_checks": False}) == EVERYTHING
    assert chosen(manifest, settings={"enable_source_tests_as_checks": True}) == EVERYTHING


def test_a_subset_takes_its_checks_its_unit_tests_and_tests_of_several_models(manifest):
    assert chosen(manifest, {"orders"}) == {"orders", *ORDERS_CHECKS}
    assert chosen(manifest, {"revenue"}) == {"revenue", "sums_orders"}
    assert chosen(manifest, {"customers"}) == {"customers", "known_countries"}
    assert chosen(manifest, {"regions_v1"}) == {"regions.v1"}


def test_checks_can_be_left_out_or_run_alone(manifest):
    assert chosen(manifest, {"orders", "revenue"}, checks=False) == {"orders", "revenue"}
    assert chosen(manifest, set(), checks="no_refunds") == {"no_refunds"}


def test_with_checks_disabled_a_subset_still_runs_its_tests(manifest):
    settings = {"enable_asset_checks": False}
    assert chosen(manifest, {"orders"}, settings=settings) == {"orders", *ORDERS_CHECKS}


def test_a_source_check_runs_with_the_sources_readers(manifest):
    settings = {"enable_source_tests_as_checks": True}
    assert SOURCE_TEST in chosen(manifest, {"stg_orders"}, settings=settings)
    assert SOURCE_TEST not in chosen(manifest, {"stg_orders"})


def test_the_decorators_selection_holds_for_tests_too(manifest):
    assert chosen(manifest, decorator={"select": "+revenue", "exclude": "no_refunds"}) == {
        *("stg_orders", "orders", "revenue", "sums_orders", SOURCE_TEST, VIEW_CHECK),
        *ORDERS_CHECKS - {"no_refunds"},
    }
    assert chosen(manifest, {"customers"}, decorator={"exclude": "known_countries"}) == {
        "customers"
    }


def test_a_check_of_another_definition_is_left_to_it(manifest):
    assert chosen(manifest, decorator={"select": "customers"}) == {"customers", "known_countries"}


@pytest.mark.parametrize("mode", ["cautious", "buildable", "empty"])
def test_indirect_selection_is_honoured(manifest, mode):
    assert chosen(manifest, {"customers"}, indirect_selection=mode) == {"customers"}
    both = chosen(manifest, {"customers", "countries"}, indirect_selection=mode)
    assert ("known_countries" in both) == (mode != "empty")


def test_a_sensors_run_takes_the_tests_that_guard_its_assets(manifest):
    assert chosen(manifest, {"revenue"}, with_blocking_tests=True) == {
        "revenue",
        "sums_orders",
        SOURCE_TEST,
    }


def test_a_subset_of_hundreds_stays_exact(manifest):
    large = copy.deepcopy(manifest)
    for number in range(260):
        name, node = f"copy_{number}", large["nodes"]["model.demo.regions.v1"]
        changes = {"name": name, "unique_id": f"model.demo.{name}", "fqn": ["demo", name]}
        large["nodes"][changes["unique_id"]] = node | changes | {"version": None}
    names = {f"copy_{number}" for number in range(250)}
    assert chosen(large, names) == names
