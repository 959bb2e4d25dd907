"""click commands that take the global flags at every level, and groups that load lazily."""

from collections.abc import Mapping
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import click

from ods_cli.frame.dbt_flags import other_dbt_flags, split_at_command
from ods_cli.frame.logs import LEVELS
from ods_cli.frame.many_values import repeat_many_values
from ods_cli.frame.session import Session
from ods_cli.frame.streams import write_stdout
from ods_engine import __version__
from ods_engine.toolkit import Config

#: The commands of dbt that a group which stands in for dbt runs itself, and those that it hands on.
BUILDING_COMMANDS = ("build", "run", "test", "seed", "snapshot")
OTHER_DBT_COMMANDS = (
    *("clean", "clone", "compile", "debug", "deps", "docs", "init", "list", "ls", "parse"),
    *("retry", "run-operation", "show", "source"),
)


class _GlobalFlag(click.Option):
    def __init__(self, *names: str, **settings: Any) -> None:
        super().__init__(names, expose_value=False, callback=_remember_flag, **settings)


def _remember_flag(ctx: click.Context, flag: click.Parameter, value: Any) -> None:
    if value and flag.name:
        flags = ctx.ensure_object(Session).flags
        flags[flag.name] = value + flags.get("verbose", 0) if flag.name == "verbose" else value


def _show_help(ctx: click.Context, _: click.Parameter, value: bool) -> None:
    if value and not ctx.resilient_parsing:
        write_stdout(ctx.get_help() + "\n")
        ctx.exit()


def _show_version(ctx: click.Context, _: click.Parameter, value: bool) -> None:
    if value and not ctx.resilient_parsing:
        write_stdout(f"ods {__version__}\n")
        ctx.exit()


VERSION_FLAG = click.Option(
    ["-V", "--version"],
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
_GLOBAL_FLAGS = [
    _GlobalFlag(
        "-o",
        "--output",
        type=click.Choice(["human", "plain", "json"]),
        metavar="MODE",
        help="human, plain or json. Default: human on a terminal, else plain.",
    ),
    _GlobalFlag("--json", is_flag=True, help="Short for --output json."),
    _GlobalFlag(
        "--color",
        type=click.Choice(["auto", "always", "never"]),
        metavar="WHEN",
        help="auto, always or never.",
    ),
    _GlobalFlag(
        "--width", type=click.IntRange(20, 65535), metavar="COLUMNS", help="Width of human output."
    ),
    _GlobalFlag(
        "--log-level",
        type=click.Choice([*LEVELS, "none"], case_sensitive=False),
        metavar="LEVEL",
        help="off, error, warn (the default), info, debug or trace.",
    ),
    _GlobalFlag("-v", "--verbose", count=True, help="Log more: -v info, -vv debug, -vvv trace."),
    _GlobalFlag("-q", "--quiet", is_flag=True, help="Log only errors, and show no progress."),
    _GlobalFlag(
        "--profile", metavar="NAME", help="The profile of that name in ods.toml, else dbt's."
    ),
]
_VALUED_FLAGS = {
    name for flag in _GLOBAL_FLAGS if not (flag.is_flag or flag.count) for name in flag.opts
}


class _Framed(click.Command):
    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        own = super().get_params(ctx)
        return [*own, *_GLOBAL_FLAGS]

    def get_help_option(self, ctx: click.Context) -> click.Option | None:
        option = super().get_help_option(ctx)
        if option:
            option.callback = _show_help
        return option

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if isinstance(self, click.Group):
            self.format_commands(ctx, formatter)
        for title, params in (
            ("Options", super().get_params(ctx)),
            ("Global options", _GLOBAL_FLAGS),
        ):
            with formatter.section(title):
                formatter.write_dl([row for param in params if (row := param.get_help_record(ctx))])


class Command(_Framed):
    """A command whose function returns an `Output`.

    `envelope` is its name in JSON, by default its path with dots. `passthrough` names the
    parameter that receives the words after `--`. If that is `dbt_args`, the command takes all of
    dbt's flags, which arrive there too.
    """

    def __init__(
        self,
        *args: Any,
        envelope: str | None = None,
        passthrough: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(*args, **settings)
        self._envelope = envelope
        self._passthrough = passthrough

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        """Its own options, the global ones, and dbt's if it runs dbt."""
        return [*super().get_params(ctx), *self._dbt_flags]

    @cached_property
    def _dbt_flags(self) -> list[click.Option]:
        if self._passthrough != "dbt_args":
            return []
        taken = {name for param in (*self.params, *_GLOBAL_FLAGS) for name in param.opts}
        command = self.name if self.name in BUILDING_COMMANDS else None
        loud = click.Option(["--no-quiet"], is_flag=True, hidden=True, expose_value=False)
        loud.callback = _remember_flag
        return [*other_dbt_flags(command, taken), loud, VERSION_FLAG]

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        """Adds the words after `--` to the usage line."""
        tail = [f"[-- {self._passthrough.upper()}...]"] if self._passthrough else []
        return super().collect_usage_pieces(ctx) + tail

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parses as click does, but lets `-s` take many words, and suggests a fix for a mistake."""
        selects = any(param.name == "select" for param in self.params)
        ctx.allow_extra_args |= selects
        try:
            extra = self._parse_args(ctx, args)
        except click.NoSuchOption as error:
            from ods_cli.frame.guesses import did_you_mean, meant_options

            meant = error.possibilities or meant_options(ctx, error.option_name)
            ctx.fail(f"No such option {error.option_name!r}.{did_you_mean(meant)}")
        if extra and selects and not ctx.resilient_parsing:
            ctx.fail(f"Got unexpected extra argument ({extra[0]}). To select it, put -s first.")
        return extra

    def _parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = iter(args)
        parsed = list(repeat_many_values(ctx, words))
        literal = list(words)
        if self._passthrough:
            rest = super().parse_args(ctx, parsed)
            ctx.params[self._passthrough] = tuple(literal)
            return rest
        return super().parse_args(ctx, [*parsed, "--", *literal] if literal else parsed)

    def invoke(self, ctx: click.Context) -> Any:
        """Loads the configuration, then runs the command."""
        session = ctx.ensure_object(Session)
        session.command = self._envelope or ".".join(ctx.command_path.split()[1:])
        try:
            session.start()
        except click.UsageError as error:
            ctx.fail(error.message)
        if self._dbt_flags:
            ctx.params["dbt_args"] = (*session.dbt_args(), *ctx.params["dbt_args"])
        return super().invoke(ctx)


class Lazy(NamedTuple):
    """A subcommand that is imported only when it is used."""

    #: `module:attribute`
    location: str
    summary: str


class Group(_Framed, click.Group):
    """A group of commands that takes the global flags, and imports `lazy` commands on use."""

    command_class = Command
    group_class = type

    def __init__(self, *args: Any, lazy: Mapping[str, Lazy] | None = None, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self._lazy = lazy or {}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Reads `help X` as `X --help`, and moves dbt's flags behind the subcommand."""
        args = [*args[1:], "--help"] if args[:1] == ["help"] else args
        own, dbts, at = split_at_command(args, _VALUED_FLAGS)
        if at >= len(args):
            return super().parse_args(ctx, args)
        commands = self.list_commands(ctx)
        is_dbts = args[at] in OTHER_DBT_COMMANDS and args[at] not in commands
        if is_dbts and "build" in commands and not ctx.resilient_parsing:
            ctx.ensure_object(Session).hand_to_dbt(args)
        return super().parse_args(ctx, [*own, args[at], *dbts, *args[at + 1 :]])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Finds the subcommand, or fails with the ones that may have been meant."""
        word = args[0]
        if not (word in self.list_commands(ctx) or word.startswith("-") or ctx.resilient_parsing):
            from ods_cli.frame.guesses import did_you_mean, meant_commands

            ctx.fail(f"No such command {word!r}.{did_you_mean(meant_commands(ctx, word))}")
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """The names of its commands, lazy ones included."""
        return [*self._lazy, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """The command of that name, imported now if it is lazy."""
        if cmd_name not in self._lazy:
            return super().get_command(ctx, cmd_name)
        module, _, attribute = self._lazy[cmd_name].location.partition(":")
        command: click.Command = getattr(import_module(module), attribute)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists its commands in the help, without importing any."""
        rows = [(name, lazy.summary) for name, lazy in self._lazy.items()]
        rows += ((name, each.get_short_help_str(limit=200)) for name, each in self.commands.items())
        with formatter.section("Commands"):
            formatter.write_dl(rows)


class StdioCommand(Command):
    """A server whose stdout is its client's."""

    def invoke(self, ctx: click.Context) -> Any:
        """Runs it. An error goes to stderr, even in JSON mode."""
        try:
            return super().invoke(ctx)
        except (Exception, KeyboardInterrupt):
            session = ctx.ensure_object(Session)
            session.config, session.flags = Config(), {"output": "plain"}
            raise
