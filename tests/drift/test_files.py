"""File locations: a folder, and a bucket on a local S3 server."""

import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from ods_engine.features.drift.file_schemas import SAMPLE_BYTES, UnreadableFileError, read_shape
from ods_engine.utils.text_files import decoded
from tests.drift.using import summaries
from tests.support.projects import write_project
from tests.support.warehouses import DuckDB

CSV = "id,café,amount\n1,Zoë,1.5\n2,Bob,2.5\n"
SAVED_OTHERWISE = {
    "bom and crlf": ("\ufeff" + CSV.replace("\n", "\r\n")).encode(),
    "semicolons": "id;café;amount\n1;Zoë;1,5\n2;Bob;2,5\n".encode("cp1252"),
    "tabs in utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "old mac": CSV.replace("\n", "\r").encode(),
    "other case": ' ID , "Café",AMOUNT\n1,Zoë,1.5\n'.encode(),
    "title rows": f"Orders,,\nExported, by Ann,\n,,\n\n{CSV}\nTotal: 2\n".encode(),
    "separator line": f"sep=;\n{CSV.replace(',', ';')}".encode(),
    "trailing separators": CSV.replace("\n", ",,\n").encode(),
    "empty last cells": "id,café,amount\n1,Zoë,\n2,Bob,\n3,Cy,\n".encode(),
    "no rows": "id,café,amount".encode(),
    "longer than the sample": (CSV + "3,ëëëëëëëëëëëë,4\n" * (SAMPLE_BYTES // 20)).encode(),
}
UNREADABLE = {
    "empty": ("csv", b"", "no columns"),
    "no headings": ("csv", b"1,2\n3,4\n", "numbers"),
    "too wide": ("csv", b"a," * 20_000, "more than 10,000"),
    "cut json": ("json", b'[{"a": 1}, {"a"', "not valid JSON"),
    "bad line": ("jsonl", b'{"a": 1}\nnope\n', "line 2"),
    "scalars": ("json", b"[1, 2]", "other than objects"),
    "deep": ("json", b'{"a":' * 50_000 + b"1" + b"}" * 50_000, "nested"),
    "not parquet": ("parquet", CSV.encode(), "not a Parquet file"),
}


def as_parquet(**columns):
    file = io.BytesIO()
    parquet.write_table(pa.table(columns), file)
    return file.getvalue()


def as_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


FILES = {
    "a.csv": CSV.encode(),
    "b/events.jsonl": as_lines({"id": 1, "address": {"city": "Oslo"}, "note": "x"}),
    "c.parquet": as_parquet(id=[1], address=[{"city": "Oslo"}]),
    "d.json": b'[{"id": 1}]',
    "a.pdf": b"%PDF",
}
CHANGED = {
    "a.csv": b"id,amount\n1,2\n",
    "b/events.jsonl": as_lines({"note": None, "address": {"zip": "1", "city": "Oslo"}, "id": 2.5}),
    "c.parquet": as_parquet(id=["1"], address=[{"city": "Oslo", "zip": 1}]),
    "d.json": None,
}
DRIFT = {
    "lake/a.csv": "-1 column (café)",
    "lake/b/events.jsonl": "+1 column (address.zip)",
    "lake/c.parquet": "+1 column (address.zip), 1 type changed (id)",
    "lake/d.json": "the table is gone",
}


def put(lake, files):
    lake.write({f"files/{name}": content for name, content in files.items()})


def refresh(lake, *args, **options):
    return lake.metadata("refresh", "lake", *args, **options)["connections"][0]


@pytest.mark.parametrize("way", SAVED_OTHERWISE)
def test_a_csv_file_has_one_shape_however_it_was_saved(way):
    shape = read_shape(io.BytesIO(SAVED_OTHERWISE[way]), "csv")
    assert shape.columns == (("id", "text"), ("café", "text"), ("amount", "text"))


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_file_says_why(case):
    format, content, why = UNREADABLE[case]
    with pytest.raises(UnreadableFileError, match=why):
        read_shape(io.BytesIO(content), format)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32", "cp1252"])
@pytest.mark.parametrize("heading", ["€5", "åäö"])
def test_a_short_heading_is_not_taken_for_another_alphabet(heading, encoding):
    shape = read_shape(io.BytesIO(f"id,{heading}\n1,2\n".encode(encoding)), "csv")
    assert list(dict(shape.columns)) == ["id", heading]


@pytest.mark.parametrize(
    "text", ['[\n{"a": NaN},\n]', '[{"a": -Infinity},]', '{\n"a": 1\n}\n{\n"a": 1e400\n}']
)
def test_json_that_python_and_people_write_is_read(text):
    assert read_shape(io.BytesIO(text.encode()), "json").columns == (("a", "number"),)


def test_only_the_start_of_a_long_json_array_is_read():
    content = json.dumps([{"id": 1, "text": "é" * 500}] * 5000, ensure_ascii=False).encode()
    file = io.BytesIO(content)
    assert dict(read_shape(file, "json").columns) == {"id": "number", "text": "text"}
    assert file.tell() < len(content) / 4


def test_the_budget_opens_the_same_files_and_the_rest_are_names(lake):
    put(lake, FILES)
    assert refresh(lake, "--probe", 0)["inspected"] == 0
    report = refresh(lake, "--probe", 2)
    assert report["first_captures"] == ["lake/a.csv", "lake/b/events.jsonl"]
    assert {each["name"]: each["why"] for each in report["not_opened"]} == {
        "lake/a.pdf": "not a format that ODS reads",
        "lake/c.parquet": "beyond the budget",
        "lake/d.json": "beyond the budget",
    }
    [status] = lake.metadata("status")["connections"]
    assert (status["tables"], status["name_only"], status["versions"]) == (5, 3, 2)
    assert "no change in the 2 that" in lake.text("metadata", "refresh", "lake", "--probe", 2).out


def test_changes_in_each_format_become_pending(lake):
    put(lake, FILES)
    refresh(lake)
    put(lake, CHANGED)
    assert summaries(refresh(lake)["new_versions"]) == DRIFT == lake.pending()


def test_what_cannot_be_read_keeps_its_shape_and_is_not_called_unchanged(lake):
    put(lake, FILES)
    refresh(lake)
    put(lake, {"c.parquet": b"half"})
    assert [each["name"] for each in refresh(lake, expect=1)["not_inspected"]] == ["lake/c.parquet"]
    (lake.root / "files").rename(lake.root / "moved")
    assert "can't be listed" in refresh(lake, expect=1)["problem"]
    status = lake.metadata("status")
    assert [each["name"] for each in status["not_inspected"]] == ["lake", "lake/c.parquet"]
    assert status["pending"] == []
    (lake.root / "moved").rename(lake.root / "files")
    put(lake, FILES)
    assert (refresh(lake)["new_versions"], lake.metadata("status")["not_inspected"]) == ([], [])


def test_a_file_that_returns_beyond_the_budget_is_not_passed_over(lake):
    for content in (CSV, None):
        put(lake, {"a.csv": content})
        refresh(lake)
    put(lake, {"a.csv": CSV})
    [note] = refresh(lake, "--probe", 0, expect=1)["not_inspected"]
    assert "it is back" in note["why"]
    refresh(lake)
    assert lake.pending() == {}


@pytest.mark.parametrize(
    "url",
    [
        "https://dummy-token@files.invalid/in",
        "simplecache::ftp://ann:dummy-token@files.invalid/in",
        "https://files.invalid/in?v=2&sig=dummy-token%2B",
    ],
)
def test_a_credential_in_a_url_is_neither_shown_nor_stored(lake, monkeypatch, url):
    def refusing(url, **options):
        raise PermissionError(f"no access to {url} as dummy-token{'+' * ('sig' in url)}")

    monkeypatch.setattr("fsspec.core.url_to_fs", refusing)
    lake.write({"ods.toml": f'[metadata.locations.lake]\nurl = "{url}"\n'})
    problem = refresh(lake, expect=1)["problem"]
    assert "no access" in problem
    assert "dummy-token" not in problem
    assert not any(b"dummy-token" in f.read_bytes() for f in (lake.root / ".ods").iterdir())


def test_a_file_is_followed_into_its_source_even_without_the_worker(lake, warm_dbt):
    table = {"name": "a", "columns": [{"name": "id"}, {"name": "amount"}]}
    source = {"name": "ext", "meta": {"external_location": "files/{name}.csv"}, "tables": [table]}
    models = {
        "models/ext.yml": {"sources": [source]},
        "models/all.sql": "{{ config(materialized='ephemeral') }} from {{ source('ext', 'a') }}",
        "models/sums.sql": "select sum(amount) as total from {{ ref('all') }}",
        "models/ids.sql": "select id from {{ ref('all') }}",
    }
    write_project(lake.root, DuckDB(lake.root / "demo.duckdb"), models)
    for content in (CSV, "id\n1\n"):
        put(lake, {"a.csv": content})
        refresh(lake)
    plan = lake.metadata("propagate", "--dry-run", "--dbt", warm_dbt.wrapper)
    assert (plan["refused"], plan["rebuild"]) == (["model.demo.sums"], [])
    assert [edit["removed"] for edit in plan["edits"]] == [["amount"]]


@pytest.mark.services
def test_a_bucket_is_read_like_a_folder(lake, monkeypatch, tmp_path):
    import boto3
    from moto.server import ThreadedMotoServer

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LAKE_SECRET", "dummy-secret")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        config = f"""
            [metadata.locations.lake]
            url = "s3://landing/in"
            [metadata.locations.lake.options]
            endpoint_url = "{endpoint}"
            key = "dummy"
            secret = {{ secret = "env:LAKE_SECRET" }}
            client_kwargs.region_name = "us-east-1"
            """
        lake.write({"ods.toml": config})
        assert "can't be listed" in refresh(lake, expect=1)["problem"]
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy-secret"}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        s3.create_bucket(Bucket="landing")
        reports = []
        for files in (FILES | {"b/": b""}, CHANGED):
            for name, content in files.items():
                place = {"Bucket": "landing", "Key": f"in/{name}"}
                s3.delete_object(**place) if content is None else s3.put_object(
                    Body=content, **place
                )
            reports.append(refresh(lake))
    finally:
        server.stop()
    assert (reports[0]["kind"], reports[0]["tables"], reports[0]["inspected"]) == ("s3", 5, 4)
    assert lake.pending() == DRIFT
    assert not any(b"dummy-secret" in f.read_bytes() for f in (lake.root / ".ods").iterdir())


@pytest.mark.parametrize(
    ("content", "last_line"),
    [
        ("a,b\nJosé,encoding='windows-1252'".encode(), "José,encoding='windows-1252'"),
        (("a,b\n" + "日本語テーブル,1\n" * 9000).encode(), "日本語テーブル,1"),
        (b"a,b\n" + b"1,x\n" * 20_000 + b"1,Jos\xe9", "1,José"),
        (b"a,b\nJos\xc3\xa9,Ren\xe9e", "José,Renée"),
    ],
    ids=["names an encoding", "long", "one late accent", "mixed"],
)
def test_accents_survive_wherever_they_are(content, last_line):
    assert decoded(content).splitlines()[-1] == last_line
