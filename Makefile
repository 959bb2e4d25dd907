# Needs only Python 3.11+ and make. Everything is installed under .venv and .venvs.
PYTHON ?= python3
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null || echo .venvs/uv/bin/uv)
ORCHESTRATORS := tests/airflow tests/dagster
INSTALL := $(UV) pip install --quiet --compile-bytecode

export DO_NOT_TRACK := 1
export DBT_SEND_ANONYMOUS_USAGE_STATS := false
export DAGSTER_DISABLE_TELEMETRY := 1
export SNOWFLAKE_DISABLE_PLATFORM_DETECTION := true
# The tests start hundreds of processes, and each would compile ODS again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test-fast test test-all lint docs dbt-versions bench

install: .venv/.installed

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" sh scripts/demo.sh

# tests/tiers.yml says which files are in the first two tiers.
test-fast: install
	$(BIN)/pytest -n 2 --tier fast $(PYTEST_ARGS)

test: install
	$(BIN)/pytest -n 2 --tier standard $(PYTEST_ARGS)

# Airflow and Dagster get processes of their own. Tests that start servers run one at a time.
test-all: install dbt-versions node_modules/.installed
	$(BIN)/pytest -n 2 -m "not services" $(ORCHESTRATORS:%=--ignore %) $(PYTEST_ARGS)
	$(BIN)/pytest -n 2 -m "not services" $(ORCHESTRATORS) $(PYTEST_ARGS)
	$(BIN)/pytest -m services $(PYTEST_ARGS)

docs: install
	$(BIN)/mkdocs build --strict --quiet

# About 20 minutes. Run nothing else meanwhile.
bench: install .venvs/peer/.installed
	$(BIN)/python -m benchmarks.speed --peer .venvs/peer/bin/ods $(BENCH_ARGS)

lint: install node_modules/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/eslint integrations/ods_web

# The other dbt versions that the tests try the worker on.
dbt-1.7 := dbt-core==1.7.20 dbt-duckdb==1.7.5
dbt-1.9 := dbt-core==1.9.11 dbt-duckdb==1.9.6
# Building dbt's parser from source would download a binary from outside the package index.
dbt-1.12 := dbt-core==1.12.0 dbt-duckdb==1.12.0 --only-binary dbt-core-experimental-parser
# The real Snowflake adapter, and the emulator that it runs against.
dbt-snowflake := dbt-core==1.11.16 dbt-snowflake==1.12.4 'fakesnow[server]==0.12.1'

dbt-versions: $(foreach version,1.7 1.9 1.12 snowflake,.venvs/dbt-$(version)/.installed)

# They take the DuckDB of .venv, with which the tests open the files that they write.
.venvs/dbt-%/.installed: Makefile requirements-dev.txt | $(UV)
	test -x $(@D)/bin/python || $(UV) venv --quiet --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) $(dbt-$*) $$(grep '^duckdb==' requirements-dev.txt)
	@touch $@

# Its program is also called `ods`, so it can't share .venv.
.venvs/peer/.installed: | $(UV)
	test -x $(@D)/bin/python || $(UV) venv --quiet --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) opendatasuite==0.0.2
	@touch $@

.venv/.installed: pyproject.toml requirements-dev.txt | $(UV)
	test -x $(BIN)/python || $(UV) venv --quiet --python $(PYTHON) .venv
	$(INSTALL) --python .venv --requirement requirements-dev.txt --editable .
	@touch $@

# ESLint, and the Mermaid that the tests render diagrams with. ODS itself needs no Node.
node_modules/.installed: package.json
	npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts
	@touch $@

.venvs/uv/bin/uv:
	$(PYTHON) -m venv .venvs/uv
	.venvs/uv/bin/python -m pip install --quiet uv
