"""One run of a dbt command, which builds only what has changed.

`Run` starts it and yields its events. A driver then takes dbt through the selection:
`worker_driver` decides on each node from inside dbt, and `cli_driver` falls back on plain dbt
commands. Both plan with a `RunScope` and write to the store through a `RunRecorder`, and `report`
closes the run. Features follow it as listeners (see `listener`).
"""
