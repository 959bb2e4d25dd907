"""`ods lineage`."""

from ods_cli.frame.commands import Group, Planned
from ods_cli.lineage.commands import COMMANDS
from ods_cli.lineage.flush import flush

lineage = Group(
    "lineage",
    help="Trace columns, and the impact of a change.",
    commands=[*COMMANDS, flush, Planned("view", "Write an explorer for the browser.")],
)
