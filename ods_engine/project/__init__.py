"""A dbt project as an immutable, typed graph, read from dbt's artifacts and the project's files.

`manifest.load_project` gives a `Project` of `Node`s, which every layer above works on. Nothing here
starts dbt or reaches a warehouse.
"""
