#!/bin/sh
# Walks through a copy of examples/shop. Run it with `make demo`, which puts ods and dbt on PATH.
set -eu

cd "$(dirname "$0")/.."
rm -rf .demo
mkdir .demo
cp -R examples/shop .demo/shop
cd .demo/shop
rm -rf .ods target logs shop.duckdb shop.duckdb.wal

# The copy has its own profile, whatever dbt is set up to use on this machine.
export DBT_PROJECT_DIR="$PWD" DBT_PROFILES_DIR="$PWD" DBT_PROFILE=shop DBT_TARGET=dev
export ODS__STATE__DB="$PWD/.ods/state.db"

say() {
    printf '\n== %s\n' "$1"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

say "1. Load the shop's raw tables, then build an empty warehouse."
show python load.py
show ods state build --dbt-output capture

say "2. Nothing changed, so nothing builds."
show ods state build --dbt-output capture

say "3. Edit one model: premium products now start at 40 euros."
sed 's/list_price >= 50/list_price >= 40/' ../../examples/shop/models/marts/products.sql \
    >models/marts/products.sql
diff ../../examples/shop/models/marts/products.sql models/marts/products.sql || true
show ods state build --dbt-output capture

say "4. A day of orders arrives. Tables that read it build; the catalogue and the views don't."
show python load.py --next-day
show ods state build --dbt-output capture

say "The copy is in .demo/shop. To carry on: . .venv/bin/activate && cd .demo/shop"
