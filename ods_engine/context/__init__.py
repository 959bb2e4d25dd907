"""Loads a project with its state, and opens dbt outside a run."""
