"""The worker: a script that runs in dbt's interpreter, where ODS need not be installed.

It imports only the standard library and dbt, and must run on Python 3.8.
"""
