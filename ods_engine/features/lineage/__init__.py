"""`ods lineage`: the public `Lineage` service, and its export as OpenLineage events."""
