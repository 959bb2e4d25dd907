"""Fingerprints, policies and the decision to build or reuse. Nothing here does I/O."""
