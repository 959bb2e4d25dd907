"""`ods lineage`: traces columns, and the impact of a change."""

from ods_cli.frame.commands import Group
from ods_cli.lineage.commands import COMMANDS
from ods_cli.lineage.explorer import view
from ods_cli.lineage.flush import flush

lineage = Group(
    "lineage",
    help="Trace columns, and the impact of a change.",
    commands=[*COMMANDS, view, flush],
)
