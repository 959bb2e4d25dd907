"""What the dashboard notices, when, and that it changes nothing."""

import json
import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest
import sqlalchemy as sa

from ods_engine import NodeStarted
from ods_engine.config.store_address import Address
from ods_engine.features.dashboard import service
from ods_engine.features.dashboard import view as views
from ods_engine.store import tables
from ods_engine.store.database import Database
from ods_engine.store.leases import LeaseManager
from ods_engine.store.runs import Runs
from ods_web.guard import Access
from tests.web.serving import client_of

PAGES = ["/", "/catalog", "/catalog/sources", "/catalog/drift", "/catalog/model.shop.orders"]


@pytest.fixture
def project(history, tmp_path):
    return history.copy(tmp_path / "shop")


def look_twice(dashboard):
    dashboard.refresh(patient=True)
    dashboard.refresh(patient=True)
    return dashboard.view


def every_page(client):
    answers = [client.get(path) for path in PAGES]
    assert [answer.status_code for answer in answers] == [200] * len(PAGES)
    return answers


def test_a_half_written_manifest_keeps_the_last_good_view(project):
    dashboard, manifest = project.engine().dashboard(), project.root / "target/manifest.json"
    with client_of(dashboard) as client:
        first, whole = dashboard.view, manifest.read_text()
        assert look_twice(dashboard) is first
        manifest.write_text(whole[:5000])
        dashboard.refresh(patient=True)
        assert dashboard.reload_error is None
        assert look_twice(dashboard) is first
        assert "not valid JSON" in client.get("/api/version").json()["last_error"]
        assert "not valid JSON" in client.get("/").text
        manifest.write_text(whole.replace("One row per order.", "Each order once."))
        look_twice(dashboard)
        version = client.get("/api/version").json()
        assert (version["generation"], version["last_error"]) == (2, None)
        assert "Each order once." in client.get("/catalog").text


def test_a_store_that_comes_goes_and_breaks(project):
    dashboard, store = project.engine().dashboard(), project.root / ".ods/state.db"
    aside = shutil.move(store.parent, project.root / "aside")
    with client_of(dashboard, Access(remote=True)) as client:
        assert "No run has been recorded yet" in every_page(client)[0].text
        assert client.get("/api/runs/live").json()["runs"] == []
        lineage = dashboard.view.lineage
        assert not store.parent.exists()
        shutil.move(aside, store.parent)
        dashboard.refresh(patient=True)
        assert len(client.get("/api/home").json()["runs"]) == 4
        project.engine().reset()
        assert look_twice(dashboard).database is None
        store.write_text("not a database, and long enough to be read as one" * 10)
        assert look_twice(dashboard).lineage is lineage
        for page in every_page(client):
            assert "ODS-E0405" in page.text and "state.db" not in page.text


def test_no_file_is_made_or_changed(project):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in project.root.rglob("*")}

    for left in [*project.root.glob("target/ods-lineage*"), *project.root.glob(".ods/state.db-*")]:
        left.unlink()
    before = files()
    with client_of(project.engine().dashboard()) as client:
        every_page(client)
        for path in (
            "/api/graph",
            "/lineage/impact?column=products.sku&change=drop",
            f"/state/runs/{project.runs['failed']}",
        ):
            client.get(path).raise_for_status()
        assert files() == before


def test_a_write_beside_it_ends_up_in_the_stores_own_file(project):
    dashboard, store = project.engine().dashboard(), project.root / ".ods/state.db"
    with client_of(dashboard) as client:
        with closing(sqlite3.connect(store, isolation_level=None)) as writer:
            writer.execute("delete from ods_runs where run_id = :fixed", project.runs)
            assert len(client.get("/api/state/runs").json()["runs"]) == 3
        assert list(store.parent.iterdir()) == [store]


@pytest.mark.parametrize(("version", "said"), [("0", "an older ODS"), ("999", "a newer ODS")])
def test_a_store_of_another_version_is_noticed_and_left_alone(project, version, said):
    running, store = project.engine().dashboard(), project.root / ".ods/state.db"
    running.refresh()
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute(f"update {tables.VERSION_TABLE} set version_num = ?", [version])
    before = store.read_bytes()
    for dashboard in (running, project.engine().dashboard()):
        with client_of(dashboard) as client:
            look_twice(dashboard)
            assert said in every_page(client)[0].text
            run = f"/api/state/runs/{project.runs['first']}"
            for path in (run, "/api/state/plan/orders", "/api/runs/live"):
                answer = client.get(path)
                assert answer.status_code == 503 and said in answer.json()["error"]
    assert store.read_bytes() == before and not list(store.parent.glob("*.bak"))


def test_reused_models_get_their_lineage_once_the_store_can_be_read(project):
    path = project.root / "target/manifest.json"
    manifest, orders = json.loads(path.read_text()), "model.shop.orders"
    del manifest["nodes"][orders]["compiled_code"]  # As a run that reuses it leaves it.
    path.write_text(json.dumps(manifest))
    aside = shutil.move(project.root / ".ods", project.root / "aside")
    with closing(project.engine().dashboard()) as dashboard:
        assert dashboard.view.graph.datasets[orders].is_opaque
        shutil.move(aside, project.root / ".ods")
        assert not look_twice(dashboard).graph.datasets[orders].is_opaque


def test_another_environments_run_neither_causes_nor_delays_a_reload(project, monkeypatch):
    monkeypatch.setattr(service, "BUSY_RELOAD_SECS", 3600)
    with (
        closing(project.engine().dashboard()) as dashboard,
        closing(Database.open(Address.parse(".ods/state.db", project.root))) as database,
    ):
        first, runs = dashboard.view, Runs(database)
        (last,) = runs.find(project.runs["fixed"])
        with database.writing() as connection:
            runs.begin(connection, last.model_copy(update={"run_id": "far", "scope": "shop/qa"}))
        with closing(LeaseManager(database, "far")):
            assert look_twice(dashboard) is first
            project.edit("target/manifest.json", "One row per order.", "Each order once.")
            for position in range(2):
                runs.append("far", position, runs.journal(last.run_id)[:1])
                dashboard.refresh(patient=True)
            assert dashboard.view.lineage is not first.lineage


def test_an_old_plan_is_given_while_another_is_made_but_a_very_old_one_is_not(project, monkeypatch):
    with closing(project.engine().dashboard()) as dashboard:
        first = dashboard.view.planned
        assert dashboard.view.planned is first
        monkeypatch.setattr(views, "PLAN_LIFE_SECS", 0)
        assert dashboard.view.planned is first
        monkeypatch.setattr(views, "PLAN_GRACE_SECS", 0)
        assert dashboard.view.planned is not first


def test_a_postgres_store_is_watched_too(project, postgres_database):
    store, admin = postgres_database(), postgres_database()
    url = store.url
    engine = project.engine(state_db=url)
    with closing(engine.dashboard()) as dashboard:
        assert dashboard.view.database is None
        source = Database(Address.parse(".ods/state.db", project.root), read_only=True)
        with closing(Database.open(Address.parse(url, project.root))) as ours, closing(source):
            empty = look_twice(dashboard)
            assert empty.database is not None and empty.planned.report.based_on is None
            with source.reading() as old, ours.writing() as new:
                for table in (tables.runs, tables.snapshots):
                    new.execute(table.insert(), old.execute(sa.select(table)).mappings().all())
        dashboard.refresh()
        assert dashboard.view.planned.report.based_on == 4
        assert dashboard.view.lineage is empty.lineage
        admin.execute(f"alter database {store.dbname} allow_connections false")
        admin.execute(
            f"select pg_terminate_backend(pid, 60000) from pg_stat_activity "
            f"where datname = '{store.dbname}'"
        )
        assert "ODS-E0401" in look_twice(dashboard).store_error
        admin.execute(f"alter database {store.dbname} allow_connections true")
        assert look_twice(dashboard).planned.report.based_on == 4
        engine.reset()
        assert look_twice(dashboard).database is None


@pytest.mark.usefixtures("quick_start")
def test_a_run_is_shown_only_once_it_has_ended_with_its_drift_and_failure(project):
    with duckdb.connect(project.root / "shop.duckdb") as warehouse:
        warehouse.execute("alter table raw.products rename title to label")
    dashboard = project.engine().dashboard()
    with client_of(dashboard) as client:
        before, during = dashboard.view, []
        with project.engine().run("build") as run:
            for event in run:
                if isinstance(event, NodeStarted) and not during:
                    during = [look_twice(dashboard), client.get("/api/home").json()["live"]]
        assert during[0] is before and len(during[1]) == 1
        assert look_twice(dashboard).generation == before.generation + 1
        attention = client.get("/api/home").json()["attention"]
        (drift,) = client.get("/api/catalog/drift").json()["pending"]
        pages = every_page(client)
        failed = client.get("/api/catalog/model.shop.stg_products").json()
    kinds = [(each["kind"], each["node"]) for each in attention]
    assert kinds[:2] == [("failing", "stg_products"), ("drift", "webshop.products")]
    assert [each["name"] for each in drift["readers"]["title"]] == ["stg_products"]
    assert "likely renamed to" in pages[3].text
    assert failed["last_build"]["run_id"] == project.runs["first"]
