"""OpenLineage names, facets and events."""
