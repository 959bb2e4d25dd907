"""Has dbt parse and compile a project, in a folder of its own, with no connection and no hook."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ods_engine.config.run_options import RunOptions
from ods_engine.config.settings import Settings
from ods_engine.dbt.command_line import DbtCommandLine
from ods_engine.dbt.invocation import Invocation
from ods_engine.dbt.process import find_program
from ods_engine.dbt.profiles import read_profile
from ods_engine.dbt.worker_client import Worker
from ods_engine.dbt.worker_process import start_worker, wants_worker
from ods_engine.features.ci.project_folder import yaml_of
from ods_engine.features.ci.project_version import ProjectVersion, read_side
from ods_engine.project.jinja_reach import has_jinja
from ods_engine.project.project_files import load_settings
from ods_engine.redaction.redactor import Redactor
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.warehouses.probes import ProbeFailure

_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}


class _DisconnectedWorker(Worker):
    def compile_all(self) -> Mapping[str, Mapping[str, str]] | ProbeFailure | None:
        """None when the worker can't run inside this dbt."""
        if self.pause()["type"] == "configured" and self._call("disconnect") is not None:
            return None
        message = self.parse()
        if message["type"] == "finished":
            return ProbeFailure(self._redactor.line(message.get("error")))
        found = self._call("compile_offline") if message["type"] == "parsed" else None
        return None if isinstance(found, ProbeFailure) else found

    def finish(self) -> None:
        """A dbt that is killed leaves its semaphores behind."""
        self.stop()
        while (message := self.receive()) is None or message["type"] not in ("finished", "gone"):
            pass


@dataclass(frozen=True)
class OfflineDbt:
    settings: Settings
    vars: Mapping[str, Any]
    is_cancelled: Callable[[], bool] = lambda: False

    def compile(self, project_dir: Path) -> ProjectVersion | ProbeFailure:
        """Without the worker, dbt can't be kept from connecting, so it only parses."""
        with tempfile.TemporaryDirectory(prefix="ods-") as name:
            invocation = self._invocation(project_dir, Path(name), self.settings.target)
            process = start_worker(invocation) if wants_worker(invocation) else None
            if process is None:
                return self.parse(project_dir, self.settings.target)
            redactor = Redactor(self.vars, self.settings.env, project_dir)
            worker = _DisconnectedWorker(process, redactor, lambda line: None, self.is_cancelled)
            with closing(worker):
                compiled = worker.compile_all()
                if compiled is None:
                    return self.parse(project_dir, self.settings.target)
                project = compiled if isinstance(compiled, ProbeFailure) else worker.project()
                if isinstance(project, ProbeFailure):
                    return project
                manifest = Path(name, "manifest.json")
                manifest.write_bytes(worker.manifest())
                worker.finish()
            assert not isinstance(compiled, ProbeFailure)
            redactor.learn(project)
            sql, branches, errors, invalid = (
                {key: each[part] for key, each in compiled.items() if part in each}
                for part in ("sql", "branch", "error", "invalid")
            )
            return replace(
                self._side(manifest, project_dir),
                sql=sql,
                branches=branches,
                errors={key: redactor.line(text) for key, text in errors.items()},
                invalid={key: redactor.line(text) for key, text in invalid.items()},
                introspective=frozenset(key for key, each in compiled.items() if not each),
            )

    def parse(self, project_dir: Path, target: str | None) -> ProjectVersion | ProbeFailure:
        settings = self.settings
        redactor = Redactor(self.vars, settings.env, project_dir)
        with tempfile.TemporaryDirectory(prefix="ods-") as name:
            invocation = self._invocation(project_dir, Path(name), target)
            program = find_program(settings.program, settings.env)
            dbt = DbtCommandLine(
                program, invocation, redactor, lambda _: None, lambda _: None, self.is_cancelled
            )
            done = dbt.run(["parse", *invocation.place_args(), "--log-path", name], None)
            if done.status:
                return ProbeFailure(redactor.line(done.error))
            return self._side(Path(name, "manifest.json"), project_dir)

    def require_profile(self) -> None:
        """For when dbt has failed: a missing profile is no fault of the change."""
        settings = self.settings
        name = settings.dbt_profile or yaml_of(settings.project_dir / "dbt_project.yml").get(
            "profile"
        )
        if isinstance(name, str) and not has_jinja(name) and not read_profile(settings, name):
            raise OdsError(
                ErrorCode.REVIEW_BASE,
                f"dbt can't compile without the profile `{name}`, and no profiles.yml has it",
                "put one beside dbt_project.yml, or name --profiles-dir; without --build, only "
                "its type and schemas need to be real",
            )

    def _invocation(self, project_dir: Path, folder: Path, target: str | None) -> Invocation:
        env = {**self.settings.env, **_NO_TELEMETRY}
        settings = replace(
            self.settings, project_dir=project_dir, target_dir=folder, target=target, env=env
        )
        options = RunOptions(
            vars=self.vars or None, dry_run=True, dbt_args=["--log-path", str(folder)]
        )
        return Invocation(settings, "build", options)

    def _side(self, manifest: Path, project_dir: Path) -> ProjectVersion:
        side = read_side(manifest, project_dir)
        return replace(side, files=load_settings(project_dir, self.vars))
