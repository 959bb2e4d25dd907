"""The commands that an explanation offers, with the places that the failed run was given."""

import shlex

from ods_engine.features.failures.failure_context import FailureContext
from ods_engine.results.failures import Suggestion
from ods_engine.runs.saved_request import ORCHESTRATORS, command_words, place_flags

RETRY = "ods state retry"


def state_command(
    failure_context: FailureContext, command: str, *words: str, for_dbt: str | None = None
) -> str:
    tail = ["--", for_dbt] if for_dbt else []
    return shlex.join(
        [
            "ods",
            "state",
            command,
            *words,
            *_places(failure_context),
            *_store(failure_context),
            *tail,
        ]
    )


def impact_command(failure_context: FailureContext, column: str) -> str:
    places = _places(failure_context, "project_dir", "target_dir", "target", "environment")
    return shlex.join(
        ["ods", "lineage", "impact", "--column", column, *places, *_store(failure_context)]
    )


def with_places(failure_context: FailureContext, command: str) -> str:
    """For the commands in the catalogue."""
    if command.startswith("ods "):
        return shlex.join([*command.split(), *_places(failure_context), *_store(failure_context)])
    settings = failure_context.settings
    # dbt reads its own variables, but not ODS's flags or configuration.
    named = {each.name for each in settings.in_effect if not each.source.startswith("DBT_")}
    places = {
        "project_dir": settings.show(settings.project_dir),
        "profiles_dir": settings.profiles_dir and settings.show(settings.profiles_dir),
        "profile": settings.dbt_profile,
        "target": settings.target,
    }
    words = [settings.program, *command.split()[1:]]
    for name, value in places.items():
        words += [f"--{name.replace('_', '-')}", value] if value and name in named else []
    return shlex.join(words)


def retry_step(
    failure_context: FailureContext, *, only_failed: bool, may_change_parent: bool = False
) -> list[Suggestion]:
    request, origin = failure_context.request, failure_context.origin
    if origin and origin.system in ORCHESTRATORS:
        text = f"Then run it again in {origin.system.title()}. What succeeded is reused."
        return [Suggestion(text=text)]
    if request is None:
        return []
    only_failed &= request.command != "test"
    text = "Then retry what failed" if only_failed else "Then run the command again"
    text += adding_again(failure_context)
    if may_change_parent and only_failed:
        text += " (without `--failed` if you changed a model that didn't fail)"
    places = [] if failure_context.settings.state_db else place_flags(request, "project_dir")
    words = [
        *RETRY.split(),
        *(["--failed"] if only_failed else []),
        *places,
        *_store(failure_context),
    ]
    return [Suggestion(text=f"{text}:", commands=[shlex.join(words)])]


def rerun_step(failure_context: FailureContext) -> list[Suggestion]:
    """For after another `ods state` command, which `retry` would take for the last run."""
    if failure_context.request is None:
        return retry_step(failure_context, only_failed=False)
    command = shlex.join([*command_words(failure_context.request), *_store(failure_context)])
    return [
        Suggestion(text=f"Then run it again{adding_again(failure_context)}:", commands=[command])
    ]


def adding_again(failure_context: FailureContext) -> str:
    """What the run was given that no command here can hold."""
    request = failure_context.request
    had = {
        "`--vars`": request and request.had_vars,
        "dbt options": request and request.had_dbt_args,
    }
    again = " and ".join(what for what, given in had.items() if given)
    return f", adding the same {again}" if again else ""


def _places(failure_context: FailureContext, *only: str) -> list[str]:
    if failure_context.request is not None:
        return place_flags(failure_context.request, *only)
    return ["--target", failure_context.settings.target] if failure_context.settings.target else []


def _store(failure_context: FailureContext) -> list[str]:
    settings = failure_context.settings
    return ["--state-db", settings.store.display] if settings.state_db else []
