"""Helpers that know nothing of dbt or ODS."""
