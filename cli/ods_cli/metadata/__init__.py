"""`ods metadata`: finds changes to the schemas of sources, and carries them through."""

from ods_cli.frame.commands import Group
from ods_cli.metadata.commands import COMMANDS

metadata = Group(
    "metadata", help="Find changes to sources' columns, and carry them through.", commands=COMMANDS
)
