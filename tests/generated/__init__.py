"""Seeded histories, played through ODS and through plain dbt. See tests/generated/README.md."""
