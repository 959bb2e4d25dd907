import json

import pytest

from ods_engine import ErrorCode, OdsError
from ods_engine.lineage.observed_file import read_observed
from tests.lineage.reading import inputs_of, verdicts, with_sql

HEADINGS = [
    "source_table_full_name",
    "source_column_name",
    "target_table_full_name",
    "target_column_name",
]
ROWS = [
    ["trips.main.fare_book", "id", "trips.main.scored", "id"],
    ["trips.main.stg_trips", "ID", "TRIPS.MAIN.DONE", "id"],
    ["trips.main.stg_trips", "status", "trips.main.done", "id"],
    ["trips.main.stg_trips", "km", "trips.main.distance", "metres"],
    ["trips.main.wide", "id", "trips.main.fare_book", "id"],
    ["trips.main.wide", "memo", "trips.main.fare_book", "fare"],
    ["trips.main.wide", "größe", "other.main.thing", "größe"],
    ["trips.main.wide", "id", "", ""],
]
RECORDS = [dict(zip(HEADINGS, row, strict=True)) for row in ROWS]


def table(separator=",", end="\n", headings=HEADINGS, rows=ROWS):
    return "".join(separator.join(row) + end for row in [headings, *rows])


def split_names(record):
    parts = {
        f"{side}_table_{part}": name
        for side in ("source", "target")
        for part, name in zip(
            ("catalog", "schema", "name"),
            record[f"{side}_table_full_name"].split("."),
            strict=False,
        )
    }
    return parts | {key: value for key, value in record.items() if "full" not in key}


SAVED = {
    "bom.csv": table(end="\r\n").encode("utf-8-sig"),
    "unicode text.txt": table("\t", "\r\n").encode("utf-16"),
    "semicolons.CSV": ("sep=;\n" + table(";")).encode("cp1252"),
    "old mac.csv": table(end="\r").encode(),
    "titled.csv": ("Lineage, May\n,,,\n" + table(end="\n\n") + "8 rows,,,\n").encode(),
    "headings.csv": table(headings=[f" {h.replace('_', ' ').title()}" for h in HEADINGS]).encode(),
    "reordered.csv": table(
        headings=["at", *HEADINGS[::-1]], rows=[["1", *r[::-1]] for r in ROWS]
    ).encode(),
    "nulls.csv": table(
        rows=[[f'"{cell}"' if cell else "null" for cell in r] for r in ROWS]
    ).encode(),
    "padded.csv": table(",\xa0").encode(),
    "array.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "parts.ndjson": "\r\n\r\n".join(json.dumps(split_names(r)) for r in RECORDS).encode(),
}


@pytest.fixture
def export(tmp_path):
    path = tmp_path / "export.csv"
    path.write_text(table(), encoding="utf-8")
    return path


@pytest.mark.parametrize("name", SAVED)
def test_an_export_reads_the_same_however_it_was_saved(export, name):
    path = export.with_name(name)
    path.write_bytes(SAVED[name])
    clean, other = read_observed(export), read_observed(path)
    assert (other.records, other.skipped, other.edges) == (8, 1, clean.edges)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "", "no row of headings"),
        ("a.csv", "source,target\na,b\n", "source_column_name"),
        ("a.csv", table() + 'a,"never closed\n', "line 10"),
        ("a.csv", table() + "a,b,c,d,e\n", "more cells"),
        ("a.xlsx", "PK", "save it as .csv"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.jsonl", "{}\n{", "line 2"),
        ("a.json", "[1]", "other than objects"),
        ("a.json", '[{"a": 1}]', "lacks some fields"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_export_is_refused_with_its_cause(tmp_path, name, content, words):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(OdsError, match=words) as raised:
        read_observed(tmp_path / name)
    assert raised.value.code is ErrorCode.ARTIFACTS


def test_a_huge_export_is_refused_unread(export):
    with export.open("r+b") as file:
        file.truncate(300 << 20)
    with pytest.raises(OdsError, match="larger than 256 MiB"):
        read_observed(export)


def test_compare_gives_each_model_a_verdict(builds, export):
    report = builds.lineage(observed=export).compare()
    models = {model.node.split(".")[-1]: model for model in report.comparison.models}
    assert {name: m.agreement for name, m in models.items() if m.agreement != "not_observed"} == {
        "done": "agrees",
        "distance": "covers",
        "fares": "misses",
        "scored": "opaque_observed",
    }
    assert models["done"].matched_indirect == 1
    assert [(e.source.column, e.output) for e in models["fares"].missing] == [("memo", "fare")]
    assert (report.precision, report.recall) == (3 / 5, 4 / 5)
    assert report.comparison.outside_project == 1


def test_observed_lineage_is_shown_but_skips_nothing_until_it_is_trusted(builds, export):
    shown = builds.lineage(observed=export)
    assert inputs_of(shown, "scored") == {"id": ["fares.id"]}
    assert shown.columns("scored").models[0].confidence == "observed"
    assert "scored" in verdicts(shown.impact(["fares.fare"]))

    trusted = builds.lineage(observed=export, trust_observed=True)
    assert verdicts(trusted.impact(["fares.fare"])) == {}
    assert set(verdicts(trusted.impact(["fares.id"]))) == {"scored", "ranked"}


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("spec", ["fares.id=removed", "fares.tip=added"])
def test_an_export_cannot_show_what_another_column_list_does(builds, export, spec, trusted):
    lineage = builds.lineage(observed=export, trust_observed=trusted)
    assert verdicts(lineage.impact([spec])) == {"scored": "unknown", "ranked": "unknown"}


@pytest.mark.parametrize("trusted", [False, True])
def test_an_export_never_hides_a_name_in_the_sql(builds, altered, export, trusted):
    target = altered(with_sql("done", "select id, memo, columns('k.*') from trips.main.stg_trips"))
    lineage = builds.lineage(target, observed=export, trust_observed=trusted)
    assert verdicts(lineage.impact(["stg_trips.memo=removed"]))["done"] == "breaks"


def test_compare_gives_the_span_of_times_that_are_not_ambiguous(builds, export):
    assert builds.lineage(observed=export).compare().observed_between is None
    times = ["2026-01-02 01:00:00", "2026-01-02T03:00:00+09:00", "01/02/2025", ""]
    rows = [[*ROWS[0], time] for time in times]
    export.write_text(table(headings=[*HEADINGS, "event_time"], rows=rows))
    assert builds.lineage(observed=export).compare().observed_between == (times[1], times[0])
