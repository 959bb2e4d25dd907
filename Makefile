# Needs only Python 3.11+ and make. Everything is installed under .venv and .venvs.
PYTHON ?= python3
BIN := .venv/bin
UV := $(shell command -v uv 2>/dev/null || echo .venvs/uv/bin/uv)
ORCHESTRATORS := tests/airflow tests/dagster
VERSIONS ?= $(addprefix airflow-,2.10 2.11 3.0 3.1 3.2 3.3) $(addprefix dagster-,1.10 1.11 1.12 1.13)
VERSION_TESTS := $(wildcard $(ORCHESTRATORS:%=%/test_versions*.py) tests/dagster/test_dg.py)
NEED_EXTRAS := $(ORCHESTRATORS) tests/agent tests/lsp tests/mcp_server tests/surface
INSTALL := $(UV) pip install --quiet --compile-bytecode

export DO_NOT_TRACK := 1
export DBT_SEND_ANONYMOUS_USAGE_STATS := false
export DAGSTER_DISABLE_TELEMETRY := 1
export SNOWFLAKE_DISABLE_PLATFORM_DETECTION := true
# The tests start hundreds of processes, and each would compile ODS again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo dist vscode lint docs bench dbt-versions resolve
.PHONY: test-fast test test-all test-dbt2 test-limits test-orchestrators test-profiles
.PHONY: test-trino test-trino-short test-bigquery

install: .venv/.installed

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" sh scripts/demo.sh

# The engine, and the thin wheels for Airflow and Dagster.
dist: | $(UV)
	rm -f dist/*.whl
	for project in . integrations/wheels/*-ods; do \
		$(UV) build --quiet --wheel --python $(PYTHON) --out-dir dist $$project || exit; \
	done

# The VS Code extension, as dist/ods.vsix.
vscode:
	mkdir -p dist
	cd integrations/vscode && npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts \
		&& node_modules/.bin/vsce package --skip-license --allow-missing-repository --out ../../dist/ods.vsix

# tests/tiers.yml says which files are in the first two tiers.
test-fast: install
	$(BIN)/pytest -n 2 --tier fast $(PYTEST_ARGS)

test: install
	$(BIN)/pytest -n 2 --tier standard $(PYTEST_ARGS)

# Airflow and Dagster get processes of their own. Tests that start servers run one at a time.
test-all: install dbt-versions node_modules/.installed
	$(BIN)/pytest -n 2 -m "not services" $(ORCHESTRATORS:%=--ignore %) --ignore tests/trino $(PYTEST_ARGS)
	$(BIN)/pytest -n 2 -m "not services" $(ORCHESTRATORS) $(VERSION_TESTS:%=--ignore %) $(PYTEST_ARGS)
	$(BIN)/pytest -m services $(VERSION_TESTS:%=--ignore %) $(PYTEST_ARGS)

# The whole differential test on dbt 2. CI runs only tests/runs/test_dbt2.py.
test-dbt2: install .venvs/dbt-2/.installed
	ALL_OF_DBT2=1 $(BIN)/pytest tests/differential/test_dbt2.py tests/runs/test_dbt2.py $(PYTEST_ARGS)

# Each test process starts a Trino of its own, unless TRINO_FOR_TESTS names one.
TRINO := .venvs/trino/bin/java .venvs/dbt-trino/.installed

# The differential test and the self-test, on Iceberg and on Delta Lake. CI runs the short part.
test-trino: install $(TRINO)
	ALL_OF_TRINO=1 $(BIN)/pytest -n 2 --dist loadgroup tests/trino $(PYTEST_ARGS)

test-trino-short: install $(TRINO)
	$(BIN)/pytest tests/trino $(PYTEST_ARGS)

# The real dbt-bigquery against an emulator, in a network that has only loopback.
test-bigquery: install .venvs/dbt-bigquery/.installed .venvs/bqemulator/.installed
	BIGQUERY_VENVS=.venvs unshare --map-root-user --net sh -c 'ip link set lo up && \
		$(BIN)/pytest tests/warehouses/test_bigquery_emulator.py $(PYTEST_ARGS)'

# Each profile that Airflow's provider makes of a connection, under its real adapter with no network.
test-profiles: install .venvs/dbt-adapters/.installed
	$(BIN)/pytest tests/airflow/adapters.py $(PYTEST_ARGS)

# Each of VERSIONS, in a virtualenv that holds only the orchestrator and its thin wheel.
test-orchestrators: install $(VERSIONS:%=.venvs/%/.installed)
	ODS_TEST_VERSIONS="$(VERSIONS)" $(BIN)/pytest $(VERSION_TESTS) $(PYTEST_ARGS)

# The oldest release of everything that the engine names, and then the newest sqlglot.
test-limits: .venvs/oldest/.installed .venvs/newest/.installed
	.venvs/oldest/bin/pytest -n 2 --tier fast $(NEED_EXTRAS:%=--ignore %) $(PYTEST_ARGS)
	.venvs/oldest/bin/pytest tests/protocol/test_runs.py $(PYTEST_ARGS)
	.venvs/newest/bin/pytest -n 2 tests/sql $(PYTEST_ARGS)

# Asks uv and pip what today's releases resolve to. For MWAA's constraints too, set MWAA_IMAGES to a
# clone of aws/amazon-mwaa-docker-images.
resolve: install
	$(BIN)/pytest tests/packaging/resolution.py $(PYTEST_ARGS)

docs: install
	$(BIN)/mkdocs build --strict --quiet

# Over 20 minutes. Run nothing else meanwhile.
bench: install .venvs/peer/.installed
	$(BIN)/python -m benchmarks.speed --peer .venvs/peer/bin/ods $(BENCH_ARGS)
	$(BIN)/python -m benchmarks.large_tables
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.introspection
	$(BIN)/python -m benchmarks.language_server

lint: install node_modules/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/eslint integrations/ods_web integrations/vscode

# The other dbt versions that the tests try the worker on.
dbt-1.7 := dbt-core==1.7.20 dbt-duckdb==1.7.5
dbt-1.9 := dbt-core==1.9.11 dbt-duckdb==1.9.6
# Building dbt's parser from source would download a binary from outside the package index.
dbt-1.12 := dbt-core==1.12.0 dbt-duckdb==1.12.0 --only-binary dbt-core-experimental-parser
# The real Snowflake adapter, and the emulator that it runs against.
dbt-snowflake := dbt-core==1.11.16 dbt-snowflake==1.12.4 'fakesnow[server]==0.12.1'
dbt-bigquery := dbt-core==1.11.16 dbt-bigquery==1.12.1
dbt-trino := dbt-core==1.11.16 dbt-trino==1.11.0
dbt-adapters := dbt-core==1.11.17 dbt-postgres==1.11.0 dbt-redshift==1.11.2 dbt-snowflake==1.12.4 \
	dbt-bigquery==1.12.1 dbt-databricks==1.12.7 dbt-trino==1.11.0

dbt-versions: $(foreach version,1.7 1.9 1.12 2 snowflake,.venvs/dbt-$(version)/.installed)

# They take the DuckDB of .venv, with which the tests open the files that they write.
.venvs/dbt-%/.installed: Makefile requirements-dev.txt | $(UV)
	test -x $(@D)/bin/python || $(UV) venv --quiet --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) $(dbt-$*) $$(grep '^duckdb==' requirements-dev.txt)
	@touch $@

# dbt 2 needs DuckDB's ADBC driver, which it would otherwise download as it runs.
.venvs/dbt-2/.installed: Makefile | $(UV)
	test -x $(@D)/bin/python || $(UV) venv --quiet --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) --only-binary :all: dbt-core==2.0.0a4
	test -f $(@D)/libduckdb/lib/libduckdb.so || micromamba create --quiet --yes \
		--prefix "$(CURDIR)/$(@D)/libduckdb" --override-channels --channel conda-forge libduckdb=1.5.1
	@touch $@

# It needs numpy without saying so, and would download DuckDB's spatial extension as it starts.
.venvs/bqemulator/.installed: Makefile | $(UV)
	test -x $(@D)/bin/python || $(UV) venv --quiet --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) bqemulator==1.4.0 numpy duckdb==1.5.5 duckdb-extension-spatial==1.5.5
	@touch $@

# Trino, with its Java.
.venvs/trino/bin/java:
	micromamba create --quiet --yes --prefix "$(abspath .venvs/trino)" \
		--override-channels --channel conda-forge trino-server=434

# An older Airflow doesn't cap the other packages that are named here, and fails on later releases.
airflow-2.10 := apache-airflow==2.10.3 'cryptography<46'
airflow-2.11 := apache-airflow==2.11.0 'cryptography<46'
airflow-3.0 := apache-airflow==3.0.6 fastapi==0.116.1 starlette==0.47.2 cadwyn==5.4.4 \
	structlog==25.4.0 svcs==25.1.0 'cryptography<46'
airflow-3.1 := apache-airflow==3.1.8 'cryptography<46'
airflow-3.2 := apache-airflow==3.2.2 'fastapi<0.137' 'cadwyn<7' svcs==25.1.0
airflow-3.3 := apache-airflow==3.3.2
dagster-1.10 := dagster==1.10.21
dagster-1.11 := dagster==1.11.16
dagster-1.12 := dagster==1.12.22
# Its dagster-dbt imports dateutil and msgpack without naming them.
dagster-1.13 := dagster==1.13.27 dagster-dg-cli==1.13.27 python-dateutil msgpack

# The oldest of each runs on Python 3.10: pyenv's if there is one, or else one that uv finds.
PYTHON_3_10 ?= $(firstword $(wildcard $(HOME)/.pyenv/versions/3.10.*/bin/python) 3.10)
python_for = $(if $(filter %/airflow-2.10 %/dagster-1.10,$1),$(PYTHON_3_10),$(PYTHON))
THIN_SOURCES := $(shell find -L integrations/wheels -name '*.py' -o -name '*.toml')

.venvs/airflow-%/.installed: Makefile $(THIN_SOURCES) | $(UV)
	test -x $(@D)/bin/python || $(UV) venv --quiet --python $(call python_for,$(@D)) $(@D)
	$(INSTALL) --python $(@D) $(airflow-$*) apache-airflow-providers-openlineage \
		--reinstall-package airflow-ods integrations/wheels/airflow-ods
	@touch $@

.venvs/dagster-%/.installed: Makefile $(THIN_SOURCES) | $(UV)
	test -x $(@D)/bin/python || $(UV) venv --quiet --python $(call python_for,$(@D)) $(@D)
	$(INSTALL) --python $(@D) $(dagster-$*) \
		--only-binary dbt-core-experimental-parser,sqlglotc,sqlglotrs \
		--reinstall-package dagster-ods integrations/wheels/dagster-ods
	@touch $@

# What the tests themselves need, as .venv has it.
TEST_TOOLS := $(shell grep -E '^(dbt-(core|duckdb)|duckdb|httpx|hypothesis|jsonschema|openpyxl|pytest.*)==' requirements-dev.txt)

.venvs/oldest/.installed: Makefile pyproject.toml requirements-dev.txt | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) --resolution lowest-direct --editable '.[files,postgres]' $(TEST_TOOLS)
	@touch $@

.venvs/newest/.installed: Makefile pyproject.toml requirements-dev.txt | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) --editable '.[postgres]' $(TEST_TOOLS)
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
