"""The typed results that `Engine` returns and every surface presents.

A result is an immutable pydantic model, and its JSON is what `ods --json`, the dashboard's API and
the MCP tools give. Programs rely on those fields, so tests/surface pins them. Each command has one
`...Report` class; the other classes in its module are the report's parts.
"""
