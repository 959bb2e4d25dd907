"""Exports a dbt state folder in which what this target has built points at this target."""
