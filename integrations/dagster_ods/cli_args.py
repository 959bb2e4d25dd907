"""A component's `cli_args`, which are written for dbt, as the engine's options."""

import argparse
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from ods_engine import RunOptions
from ods_engine.toolkit import Command, usage_error

_COMMANDS: tuple[Command, ...] = ("build", "run", "seed", "snapshot", "test")
_PLACE = ("profiles_dir", "profile", "target")


class CliArgs(NamedTuple):
    """dbt's arguments, sorted into the command, its options, and the resource's settings."""

    command: Command
    options: RunOptions
    #: Settings of the resource.
    place: dict[str, str]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise usage_error(f"cli_args can't be read: {message}", "write them as for dbt")


def parse_cli_args(args: Sequence[str]) -> CliArgs:
    """Sorts dbt's arguments. The rest go to the engine, which passes them on or refuses them."""
    command = next((name for word in args for name in _COMMANDS if word == name), None)
    if command is None:
        raise usage_error("cli_args name no command that builds", f"use {', '.join(_COMMANDS)}")
    at = args.index(command)
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--full-refresh", "-f", action="store_true", default=None)
    for name in ("vars", "event-time-start", "event-time-end", "profiles-dir", "profile"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--target", "-t")
    for name in ("exclude", "resource-type", "exclude-resource-type"):
        parser.add_argument(f"--{name}", nargs="+", action="extend", default=[])
    parser.add_argument("--select", "-s", "--models", "-m", "--selector", nargs="+")
    known, rest = parser.parse_known_args([*args[at + 1 :], *args[:at]])
    if known.select:
        raise usage_error("cli_args hold a selection", "move it to the attribute `select`")
    options = RunOptions(
        vars=known.vars,
        full_refresh=known.full_refresh,
        exclude=known.exclude,
        resource_types=known.resource_type,
        exclude_resource_types=known.exclude_resource_type,
        event_time_start=known.event_time_start,
        event_time_end=known.event_time_end,
        dbt_args=rest,
    )
    place = {name: getattr(known, name) for name in _PLACE if getattr(known, name)}
    return CliArgs(command, options, place)
