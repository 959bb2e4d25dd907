site_name: ODS
site_description: Build only what changed in a dbt project, and know why.
# Links between pages then also work when the site is opened from the disk.
use_directory_urls: false

theme:
  name: mkdocs
  # It would load from a CDN, and the site must work offline.
  highlightjs: false

markdown_extensions:
  - toc:
      permalink: true

# MkDocs only mentions these by default. As warnings, they fail a strict build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Concepts:
      - concepts/reuse.md
      - concepts/reruns.md
      - concepts/large-tables.md
      - concepts/guarantee.md
      - concepts/state.md
      - concepts/glossary.md
  - Guides:
      - guides/replace-dbt.md
      - guides/verify.md
      - guides/watch.md
      - guides/build-less.md
      - guides/incrementals.md
      - guides/failures.md
      - guides/manage-state.md
      - guides/targets.md
      - guides/export.md
      - guides/dbt-2.md
      - guides/install.md
      - guides/dagster.md
      - guides/airflow.md
      - guides/airflow-task-group.md
      - guides/airflow-connections.md
      - guides/airflow-listeners.md
      - guides/ci.md
      - guides/lineage.md
      - guides/editor.md
      - guides/agent.md
      - guides/usage.md
      - guides/erd.md
      - guides/dashboard.md
      - guides/dashboard-runs.md
      - guides/explorer.md
      - guides/health.md
      - guides/alerts.md
      - guides/drift.md
      - guides/openlineage.md
      - guides/mcp.md
      - guides/migrating.md
      - guides/from-dagster-dbt.md
  - Reference:
      - Commands: reference/cli.md
      - reference/configuration.md
      - reference/python.md
      - reference/protocol.md
      - reference/artifacts.md
      - reference/dashboard-api.md
      - reference/openlineage-events.md
      - reference/reasons.md
      - The doctor's checks: reference/doctor.md
      - CI findings: reference/findings.md
      - reference/warehouses.md
      - reference/lineage-analysis.md
      - reference/secrets.md
      - reference/evidence.md
      - reference/performance.md
  - Contributing:
      - contributing/architecture.md
      - contributing/new-warehouse.md
