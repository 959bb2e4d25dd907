"""What ODS offers on top of planning, runs and lineage. Each package is one feature."""
