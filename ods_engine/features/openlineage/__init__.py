"""Reports runs to an OpenLineage backend.

`listener` copies a run's events to the `emitter` thread, where `events` translates them.
`outbox_writer` stores them, and `outbox_sender` delivers them, so a slow or absent backend costs
neither a build nor an event.
"""
