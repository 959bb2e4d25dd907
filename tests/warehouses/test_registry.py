import pytest

from ods_engine.warehouses.registry import is_busy_message, known_warehouses, warehouse_for


@pytest.mark.parametrize("warehouse", known_warehouses(), ids=lambda each: each.adapter)
def test_every_registered_warehouse_answers_without_a_connection(warehouse):
    assert warehouse is warehouse_for(warehouse.adapter)
    assert warehouse.dataset_namespace({"host": "example.test"})
    assert warehouse.catalog or not warehouse.has_table_versions
    if warehouse.catalog:
        assert warehouse.schema_probes("db", "raw", ["orders"])


def test_an_unknown_adapter_gets_cautious_defaults():
    warehouse = warehouse_for("unheard_of")
    assert (warehouse.catalog, warehouse.bills_scans) == (None, True)
    assert warehouse.dataset_namespace({"host": "h", "port": "1"}) == "unheard_of://h:1"


def test_a_locked_file_is_recognised():
    assert is_busy_message("IO Error: Could not set lock on file")
    assert not is_busy_message("relation does not exist")
