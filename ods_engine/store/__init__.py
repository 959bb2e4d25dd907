"""The state store, with one schema on SQLite and on PostgreSQL.

`database` opens it and hands out transactions, and `tables` defines it. Most rows are a few indexed
columns beside a JSON document, whose model is in `models`. Each other module reads and writes one
group of tables.
"""
