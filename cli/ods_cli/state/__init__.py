"""`ods state`."""

from ods_cli.frame.commands import Group, Planned
from ods_cli.state import planning, running, store

state = Group(
    "state",
    help="Build only what needs building, and explain why.",
    commands=[
        *running.COMMANDS,
        *planning.COMMANDS,
        *store.COMMANDS,
        Planned("retry", "Run the last command again."),
        Planned("export", "Write a dbt state folder to defer to."),
        Planned("explain-failure", "Explain why a node or test failed."),
    ],
)
