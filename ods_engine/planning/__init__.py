"""Decides which nodes to build, clone or reuse. It does no I/O.

A node's record holds a fingerprint of its code and the version of each input that its last build
read. The planner gathers the same facts as they are now, and `decide` compares the two. Whatever is
unknown counts as changed. After a build, `record_builder` makes the next record.
"""
