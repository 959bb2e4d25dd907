"""Runs dbt: the worker with its gate, and the plain command line."""
