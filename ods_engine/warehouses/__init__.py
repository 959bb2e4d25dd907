"""Everything that depends on the warehouse, and the queries that ODS sends to it.

Code elsewhere never compares an adapter's name. It calls `registry.warehouse_for` and asks the
object that comes back. Queries are probes: Jinja templates that dbt renders on its own
connection, so ODS needs no driver and no credentials.
"""
