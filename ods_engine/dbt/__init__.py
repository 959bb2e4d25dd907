"""Runs dbt as a child process: with the worker inside it, or by plain commands."""
