"""Builds the arguments and environment that dbt gets, and refuses those that would mislead ODS."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, get_args

from ods_engine.config.run_options import ORIGIN_VARIABLE, Command, RunOptions
from ods_engine.config.settings import DBT_VARIABLES, Settings, dbt_variable, spellings
from ods_engine.project.project_files import load_yaml, read_yaml_file
from ods_engine.redaction import HIDDEN
from ods_engine.utils.errors import ErrorCode, ExitStatus, OdsError

if TYPE_CHECKING:
    from ods_engine.results.base import RunOrigin

MAX_VARS_CHARS = 100_000

_VALUE_OPTIONS = {
    *("--threads", "--log-level", "--log-level-file", "--log-format", "--log-format-file"),
    *("--log-path", "--log-file-max-bytes", "--printer-width", "--warn-error-options"),
}
_TOGGLES = (
    *("fail-fast", "debug", "quiet", "use-colors", "use-colors-file", "partial-parse", "print"),
    *("static-parser", "version-check", "send-anonymous-usage-stats", "populate-cache"),
    *("cache-selected-only", "log-cache-events", "single-threaded", "use-fast-test-edges"),
)
_SWITCHES = {
    *("-x", "-d", "-q", "--warn-error", "--store-failures", "--show-all-deprecations"),
    *(f"--{prefix}{name}" for name in _TOGGLES for prefix in ("", "no-")),
}
#: These change what dbt builds behind the plan's back, and no flag overrides them.
_REFUSED_VARIABLES = {
    "DBT_RESOURCE_TYPES": "use --resource-type",
    "DBT_EXCLUDE_RESOURCE_TYPES": "use --exclude-resource-type",
    "DBT_SAMPLE": "a sampled table must not be recorded as a full build",
    "DBT_EVENT_TIME_START": "use --event-time-start",
    "DBT_EVENT_TIME_END": "use --event-time-end",
    "DBT_DEFER_TO_STATE": "ODS defers by itself; see defer_to_target",
    "DBT_FAVOR_STATE_MODE": "ODS defers by itself; see defer_to_target",
    "DBT_RECORDER_MODE": "a replayed run touches no warehouse",
    "DBT_PP_FILE_DIFF_TEST": "it can hide an edit from dbt's parser",
}
_SWITCHED_OFF = ("DBT_DEFER", "DBT_FAVOR_STATE", "DBT_EMPTY")
GUARDED_FLAGS = [
    *("empty", "sample", "defer", "full_refresh", "event_time_start", "event_time_end")
]
_KINDS_BY_COMMAND = {
    "run": {"model"},
    "seed": {"seed"},
    "snapshot": {"snapshot"},
    "test": {"test", "unit_test"},
}
_RESOURCE_TYPES = {"model", "seed", "snapshot", "test", "unit_test", "function"}


def usage_error(message: str, hint: str) -> OdsError:
    """Makes the error for a mistake in the user's options."""
    return OdsError(ErrorCode.STATE_INPUT, message, hint, ExitStatus.USAGE)


def parse_vars(given: str | Mapping[str, Any] | None) -> dict[str, Any]:
    """Reads `--vars`, given as YAML text or as a mapping."""
    if not isinstance(given, str):
        return dict(given or {})
    if len(given) > MAX_VARS_CHARS:
        message = f"--vars is longer than {MAX_VARS_CHARS:,} characters"
        raise usage_error(message, "move the values into dbt_project.yml")
    try:
        values = load_yaml(given) or {}
    except ValueError:
        values = None
    if not isinstance(values, dict):
        raise usage_error("--vars is not a YAML mapping", "write it as '{name: value}'")
    return values


def origin_from(env: Mapping[str, str]) -> "RunOrigin | None":
    """Reads which orchestrator task started this process, from the variable that it sets."""
    if not (text := env.get(ORIGIN_VARIABLE, "").strip()):
        return None
    from ods_engine.results.base import RunOrigin  # It would hold dbt's start back.

    try:
        return RunOrigin.model_validate_json(text)
    except ValueError as error:
        raise usage_error(
            f"{ORIGIN_VARIABLE} doesn't describe a run",
            'unset it, or write it as {"system": "cron", "job": "nightly", "run": "17"}',
        ) from error


class Invocation:
    """One checked request to run dbt. It never changes what the user asked dbt to select."""

    def __init__(self, settings: Settings, command: Command, options: RunOptions) -> None:
        if command not in get_args(Command):
            raise usage_error(f"`{command}` is no command", f"use {', '.join(get_args(Command))}")
        self.settings = settings
        self.command = command
        self.options = options
        #: `compile` plans as `build` would, since `flags.WHICH` can change a model's SQL.
        self.dbt_command = "build" if command == "compile" else command
        self.is_dry = options.dry_run or command == "compile"
        self.vars = parse_vars(options.vars)
        self.warnings: list[str] = []
        self._check_options()
        self._passed = list(_checked_dbt_args(options.dbt_args))
        self.full_refresh = self.dbt_command in ("build", "run", "seed") and (
            self._is_on("DBT_FULL_REFRESH")
            if options.full_refresh is None
            else options.full_refresh
        )
        self.stores_failures = "--store-failures" in self._passed or self._is_on(
            "DBT_STORE_FAILURES"
        )
        self._env = self._checked_env()

    def wants(self, kind: str) -> bool:
        """Whether the command and its resource-type options take in this kind of node."""
        wanted = _KINDS_BY_COMMAND.get(self.dbt_command) or set(self.options.resource_types)
        if self.dbt_command == "build" and wanted:
            # Naming a type narrows what is built; its tests still run.
            wanted = wanted | _KINDS_BY_COMMAND["test"]
        excluded = set(self.options.exclude_resource_types)
        excluded |= {"unit_test"} if "test" in excluded else set()
        return (not wanted or kind in wanted) and kind not in excluded

    @property
    def jinja_flags(self) -> dict[str, object]:
        """The values of Jinja's `flags` that can change a node's SQL."""
        return {
            "which": self.dbt_command,
            "full_refresh": self.full_refresh,
            "store_failures": self.stores_failures,
        }

    @property
    def warn_error(self) -> list[object]:
        """The options and variables that turn dbt's warnings into errors."""
        variables = ("DBT_WARN_ERROR", "DBT_WARN_ERROR_OPTIONS")
        found = [dbt_variable(self.settings.env, name) for name in variables]
        return [*filter(None, found), *(a for a in self._passed if a.startswith("--warn-error"))]

    def unexpected_flags(self, seen: Mapping[str, object]) -> list[str]:
        """Returns the flags that dbt got from elsewhere, such as a wrapper or a .env file."""
        asked = {"full_refresh": self.full_refresh}
        asked |= dict.fromkeys(
            ("event_time_start", "event_time_end"), bool(self.options.event_time_end)
        )
        return [name for name in GUARDED_FLAGS if seen.get(name) and not asked.get(name)]

    def env(self, **overrides: str) -> dict[str, str]:
        """Returns dbt's environment, with these variables overridden."""
        env = dict(self._env)
        for name, value in overrides.items():
            env.pop(spellings(name)[0], None)
            env[name] = value
        return env

    def place_args(self) -> list[str]:
        """Returns the options that every dbt command gets, so that all see one project."""
        settings, given = self.settings, self.options.vars
        return _pairs(
            {
                "--project-dir": settings.project_dir,
                "--profiles-dir": settings.profiles_dir,
                "--profile": settings.dbt_profile,
                "--target": settings.target,
                "--target-path": settings.target_dir,
                "--vars": json.dumps(self.vars, default=str)
                if isinstance(given, Mapping)
                else given,
            }
        )

    def selection_args(self) -> list[str]:
        """Returns the options that select nodes."""
        options = self.options
        state = options.state and self.settings.working_dir / options.state
        select = options.select
        if options.nodes is not None and not select and not options.selector:
            # ODS narrows it to the exact nodes; a default selector must not narrow it first.
            select = ["fqn:*"]
        return [
            *(("--select", *select) if select else ()),
            *(("--exclude", *options.exclude) if options.exclude else ()),
            *_pairs({"--selector": options.selector, "--state": state}),
        ]

    def build_args(self, selection: Sequence[str]) -> list[str]:
        """Returns all the arguments of the dbt command that builds this selection."""
        window = {
            "--event-time-start": self.options.event_time_start,
            "--event-time-end": self.options.event_time_end,
        }
        # dbt 1.7 takes these only before the command.
        leading = [a for a in self._passed if a.startswith(("--warn-error", "--log-format="))]
        return [
            *leading,
            self.dbt_command,
            *selection,
            *self.place_args(),
            *_pairs(window),
            *(["--full-refresh"] if self.full_refresh else []),
            *(argument for argument in self._passed if argument not in leading),
        ]

    def _check_options(self) -> None:
        options = self.options
        lists = ("select", "exclude", "nodes", "force", "dbt_args")
        for name in (*lists, "resource_types", "exclude_resource_types"):
            if isinstance(getattr(options, name), str):
                raise usage_error(f"`{name}` is one string", "pass a list of strings")
        for selector in (*options.select, *options.exclude):
            if not selector.strip() or selector.startswith("-"):
                raise usage_error(f"`{selector}` is not a selector", "use a name, or tag:NAME")
        if odd := {*options.resource_types, *options.exclude_resource_types} - _RESOURCE_TYPES:
            hint = f"use {', '.join(sorted(_RESOURCE_TYPES))}"
            raise usage_error(f"`{min(odd)}` is not a resource type", hint)
        if (options.event_time_start is None) != (options.event_time_end is None):
            raise usage_error("an event-time window needs a start and an end", "give both, or none")
        if not self.settings.project_dir.joinpath("dbt_project.yml").is_file():
            raise OdsError(
                ErrorCode.RUN_FAILED,
                f"there is no dbt_project.yml in `{self.settings.show(self.settings.project_dir)}`",
                "run ODS in your dbt project, or name it with --project-dir",
            )

    def _checked_env(self) -> dict[str, str]:
        env = dict(self.settings.env)
        for name, why in _REFUSED_VARIABLES.items():
            if found := dbt_variable(env, name):
                message = f"{found[0]} is set, and would change what dbt builds"
                raise usage_error(message, f"unset it; {why}")
        for name in (*DBT_VARIABLES.values(), "DBT_FULL_REFRESH"):
            for spelling in spellings(name):
                env.pop(spelling, None)
        forced = {
            "DBT_WRITE_JSON": "true",
            "DBT_PARTIAL_PARSE_FILE_DIFF": "true",
            "DBT_INDIRECT_SELECTION": self.options.indirect_selection,
            # dbt's debug lines hold its SQL and vars. They stay in its log file.
            "DBT_DEBUG": "false",
        }
        level = dbt_variable(env, "DBT_LOG_LEVEL") or ("", self._project_log_level())
        if level[1].lower() == "debug":
            forced["DBT_LOG_LEVEL"] = "info"
        # Also when unset: dbt 1.12 fills unset variables from a .env file.
        forced |= dict.fromkeys(_SWITCHED_OFF, "false")
        for name in filter(self._is_on, _SWITCHED_OFF):
            self.warnings.append(
                f"{name} is set; ODS turns it off, so the plan and the build agree"
            )
        self._env = env | {"PYTHONUNBUFFERED": "1"}
        return self.env(**forced)

    def _project_log_level(self) -> str:
        with suppress(OSError, ValueError, KeyError, TypeError):
            project = read_yaml_file(self.settings.project_dir / "dbt_project.yml")
            return str(project["flags"]["log_level"])
        return ""

    def _is_on(self, variable: str) -> bool:
        found = dbt_variable(self.settings.env, variable)
        return found is not None and found[1].lower() in ("1", "true", "t", "yes", "y", "on")


def displayed(args: Sequence[str]) -> str:
    """Formats a dbt command line to show, without the values of its vars."""
    hidden = [HIDDEN if args[i - 1 : i] == ["--vars"] else a for i, a in enumerate(args)]
    return shlex.join(["dbt", *hidden])


def _pairs(options: Mapping[str, object]) -> list[str]:
    return [str(part) for pair in options.items() if pair[1] is not None for part in pair]


def _checked_dbt_args(args: Iterable[str]) -> Iterator[str]:
    """Each option as one word."""
    words = iter(args)
    for word in words:
        name, equals, value = word.partition("=")
        if name in _VALUE_OPTIONS:
            value = value if equals else next(words, "")
            if not value:
                raise usage_error(f"{name} needs a value", "add it after the option")
            is_debug = name == "--log-level" and value.lower() == "debug"
            yield f"{name}={'info' if is_debug else value}"
        elif word not in _SWITCHES:
            shown = f"`{name}`" if name.startswith("-") else "a value without an option"
            raise usage_error(
                f"{shown} can't be passed through to dbt",
                "after `--`, only options about how dbt runs and logs are taken, such as "
                "--threads; use ODS's own option where there is one",
            )
        elif word not in ("--debug", "-d"):
            yield word
