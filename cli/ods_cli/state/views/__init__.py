"""Each result of `ods state` as blocks. These modules import the engine only for its types."""
