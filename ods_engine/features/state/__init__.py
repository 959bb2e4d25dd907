"""Commands that work from dbt's artifacts and the store, without running dbt."""
