"""What ODS asks each kind of warehouse, always through dbt's own connection."""
