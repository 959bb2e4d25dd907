"""`ods completions`. The scripts call back into `ods`, so they never go out of date."""

import os

import click
from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
)

from ods_cli.frame import Command
from ods_cli.frame.streams import write_stdout
from ods_engine.toolkit import ExitStatus

_VARIABLE = "_ODS_COMPLETE"


class _WordPerLine(ShellComplete):
    """For shells that click doesn't cover: words come in, and candidates go out, one a line."""

    def get_completion_args(self) -> tuple[list[str], str]:
        words = os.environ.get("_ODS_WORDS", "").split("\n")
        return words[1:], os.environ.get("_ODS_INCOMPLETE", "")

    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        # With no candidates, both scripts fall back to file names.
        items = super().get_completions(args, incomplete)
        return [item for item in items if item.type == "plain"]

    def format_completion(self, item: CompletionItem) -> str:
        return str(item.value)


class _PowerShellComplete(_WordPerLine):
    name = "powershell"
    source_template = """\
Register-ArgumentCompleter -Native -CommandName %(prog_name)s -ScriptBlock {
    param($incomplete, $command, $cursor)
    $before = $command.CommandElements | Where-Object { $_.Extent.EndOffset -lt $cursor }
    $env:_ODS_WORDS = ($before | ForEach-Object { $_.Extent.Text }) -join "`n"
    $env:_ODS_INCOMPLETE = $incomplete
    $env:%(complete_var)s = 'powershell_complete'
    try { $candidates = & %(prog_name)s }
    finally { $env:%(complete_var)s = $env:_ODS_WORDS = $env:_ODS_INCOMPLETE = $null }
    $candidates | Where-Object { $_ } | ForEach-Object {
        [System.Management.Automation.CompletionResult]::new($_)
    }
}
"""


class _ElvishComplete(_WordPerLine):
    name = "elvish"
    source_template = """\
use str
set edit:completion:arg-completer[%(prog_name)s] = {|@words|
    tmp E:_ODS_WORDS = (str:join "\\n" $words[..-1])
    tmp E:_ODS_INCOMPLETE = $words[-1]
    tmp E:%(complete_var)s = elvish_complete
    var candidates = [(e:%(prog_name)s | each {|line| if (!=s $line '') { put $line } })]
    if (== 0 (count $candidates)) { edit:complete-filename $words[-1] } else { all $candidates }
}
"""


_SHELLS: dict[str, type[ShellComplete]] = {
    "bash": BashComplete,
    "zsh": ZshComplete,
    "fish": FishComplete,
    "powershell": _PowerShellComplete,
    "elvish": _ElvishComplete,
}


@click.command(cls=Command)
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completions(ctx: click.Context, shell: str) -> None:
    """Print a shell completion script, whatever the output mode."""
    write_stdout(_SHELLS[shell](ctx.find_root().command, {}, "ods", _VARIABLE).source())


def complete(root: click.Command, instruction: str) -> int:
    """Answer a completion script's request."""
    shell = _SHELLS.get(instruction.removesuffix("_complete"))
    if shell is None:
        return ExitStatus.USAGE
    write_stdout(shell(root, {}, "ods", _VARIABLE).complete() + "\n")
    return ExitStatus.SUCCESS
