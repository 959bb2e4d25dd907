"""dbt's artifacts as an immutable, typed graph."""
