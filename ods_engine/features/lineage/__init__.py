"""The public `Lineage` service, its OpenLineage export, and the cache that servers keep it in."""
