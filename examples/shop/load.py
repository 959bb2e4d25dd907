"""Stands in for the shop's ingestion tool: fills the `raw` schema of shop.duckdb."""

import argparse
from pathlib import Path

import duckdb

HERE = Path(__file__).parent
OPENING_DAYS = 21


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--next-day", action="store_true", help="add one more day of trading")
    next_day = parser.parse_args().next_day

    with duckdb.connect(HERE / "shop.duckdb") as db:
        db.begin()
        loaded = db.sql("from duckdb_schemas() where schema_name = 'raw'").fetchall()
        if next_day and not loaded:
            parser.error("nothing is loaded yet; run it without --next-day first")
        if not next_day:
            db.execute((HERE / "raw" / "tables.sql").read_text())
        for _ in range(1 if next_day else OPENING_DAYS):
            db.execute((HERE / "raw" / "next_day.sql").read_text())
        [(orders, day)] = db.sql("select count(*), max(placed_at)::date from raw.orders").fetchall()
        db.commit()
    print(f"raw.orders holds {orders} orders, up to {day}")


if __name__ == "__main__":
    main()
