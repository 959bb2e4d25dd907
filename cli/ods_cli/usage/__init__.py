"""`ods usage`: shows who reads models and columns."""

from ods_cli.frame.commands import Group
from ods_cli.usage.commands import COMMANDS

usage = Group("usage", help="Show who reads models and columns.", commands=COMMANDS)
