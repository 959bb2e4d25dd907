"""What fingerprints are made with, from a run's settings."""

import hashlib
import secrets
from collections.abc import Mapping
from functools import partial
from typing import Literal

from ods_engine.config.settings import Settings
from ods_engine.planning.declarations import Declarations
from ods_engine.planning.fingerprints import CompileContext, Fingerprinter
from ods_engine.project.graph import Project
from ods_engine.project.project_files import seed_digest
from ods_engine.runs.context import RunContext
from ods_engine.store.database import Database


def new_fingerprinter(
    context: RunContext, project: Project, key: bytes, target_digest: str
) -> Fingerprinter:
    """It assumes that dbt sees the project's settings and the environment as ODS does."""
    invocation = context.invocation
    surroundings = CompileContext(
        context.project_settings,
        target_digest,
        invocation.jinja_flags,
        invocation.warn_error,
        env=env_digests(invocation.env()),
        start_time=start_time_rule(context.settings),
    )
    seeds = partial(seed_digest, settings=context.project_settings)
    return Fingerprinter(project, surroundings, key, seeds)


def start_time_rule(settings: Settings) -> Literal["stamp", "value", "logic"]:
    rule: Literal["stamp", "value", "logic"] = settings.values.state.run_started_at
    return rule


def declarations(settings: Settings) -> Declarations:
    return Declarations(
        settings.values.state.append_only_sources,
        settings.values.state.only_ods_writes,
    )


def digest_key(settings: Settings, database: Database | None) -> bytes:
    configured = settings.reveal(settings.values.state.digest_key)
    if configured:
        return str(configured).encode()
    # With no store there is nothing to compare with, and a digest shown must still hide its input.
    return database.digest_key() if database else secrets.token_bytes(32)


def env_digests(env: Mapping[str, str]) -> dict[str, str]:
    """As dbt's `local_md5` gives them."""
    return {
        name: hashlib.md5(value.encode(errors="replace"), usedforsecurity=False).hexdigest()
        for name, value in env.items()
    }
