# The files of the first two tiers. All others are in the slow tier, and so is any test in these
# that needs Postgres or a browser.

# `make test-fast`: starts no dbt, and takes under a minute.
fast:
  - agent/test_limits.py
  - cli/test_artifact_formats.py
  - cli/test_credentials.py
  - cli/test_help_word.py
  - cli/test_reasons.py
  - cli/test_views.py
  - config/test_*.py
  - drift/test_export.py
  - drift/test_impact.py
  - drift/test_yaml.py
  - editing/test_change.py
  - editing/test_source_map.py
  - editing/test_yaml_merge.py
  - failures/test_store_and_retry.py
  - failures/test_words.py
  - health/test_command.py
  - health/test_plugins.py
  - health/test_savings.py
  - lineage/test_new_types.py
  - lineage/test_snapshot_columns.py
  - openlineage/test_configuration.py
  - openlineage/test_events.py
  - packaging/test_thin_client.py
  - planning/test_*.py
  - protocol/test_client.py
  - protocol/test_server.py
  - review/test_column_types.py
  - review/test_comment.py
  - runs/test_file_watch.py
  - runs/test_plain_commands.py
  - runs/test_summary.py
  - sql/**/test_*.py
  - surface/test_*.py
  - warehouses/test_cloud_metadata.py
  - warehouses/test_copies.py
  - warehouses/test_idle_cost.py
  - warehouses/test_load_times.py
  - warehouses/test_registry.py
  - warehouses/test_relation_properties.py
  - warehouses/test_spark.py

# `make test` adds these: real dbt on DuckDB, in at most five minutes with only Python and make.
standard:
  - editing/test_renames.py
  - artifacts/test_late_sources.py
  - cli/test_example.py
  - cli/test_stream.py
  - dbt/test_invocation.py
  - differential/test_duckdb.py
  - differential/test_repeats.py
  - doctor/test_*.py
  - failures/test_kept_tables.py
  - lineage/test_columns.py
  - lineage/test_commands.py
  - lineage/test_impact.py
  - lineage/test_observed.py
  - runs/test_commands.py
  - runs/test_dbt_shortcuts.py
  - runs/test_exact_nodes.py
  - runs/test_offline_plan.py
  - runs/test_recording.py
  - runs/test_state_configs.py
  - store/test_formats.py
  - store/test_store.py
  - warehouses/test_large_tables.py
  - web/test_plan.py
  - web/test_runs.py
