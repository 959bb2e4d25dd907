"""Column lineage of one query. `analyse` is in `analysis`; its result types are in `model`."""
