"""`ods ci`: reviews a change, and writes the report for a terminal, a pull request or SARIF."""

from ods_cli.ci.command import ci

__all__ = ["ci"]
