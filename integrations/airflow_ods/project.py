"""A dbt project as a task or a trigger names it, and the Engine that it stands for."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

from airflow_ods.connections import state_address, warehouse_variables
from airflow_ods.folders import cache_path, is_writable, ods_home, save_cached
from airflow_ods.openlineage import lineage_variables
from ods_engine import ErrorCode, OdsError

if TYPE_CHECKING:
    from ods_engine import Engine, RunOrigin


@dataclass(frozen=True, kw_only=True)
class ProjectSpec:
    """The arguments that name a project. Connections are only named, until `engine` reads them."""

    project_dir: str
    profiles_dir: str | None = None
    dbt_profile: str | None = None
    target: str | None = None
    #: Where dbt leaves its artifacts. None gives each run a folder of its own.
    target_dir: str | None = None
    dbt: str | None = None
    state_db: str | None = None
    state_conn_id: str | None = None
    #: A connection whose fields profiles.yml reads as variables.
    warehouse_conn_id: str | None = None
    environment: str | None = None
    #: Added to the process's variables.
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        # Paths become text, and a template that rendered to nothing counts as not given.
        for name in (each.name for each in fields(self) if each.name != "env"):
            value = getattr(self, name)
            object.__setattr__(self, name, None if value is None else str(value).strip() or None)
        if not isinstance(self.env or {}, Mapping):
            raise OdsError(ErrorCode.CONFIG_INVALID, "`env` is not a mapping", "pass a dict")
        object.__setattr__(self, "env", {str(k): str(v) for k, v in (self.env or {}).items()})
        if not self.project_dir:
            hint = "name the folder that holds dbt_project.yml"
            raise OdsError(ErrorCode.CONFIG_INVALID, "`project_dir` is empty", hint)
        if self.state_db and self.state_conn_id:
            message = "`state_db` and `state_conn_id` are both set"
            raise OdsError(ErrorCode.CONFIG_INVALID, message, "keep one of them")
        if _has_password(self.state_db or ""):
            raise OdsError(
                ErrorCode.PLAINTEXT_SECRET,
                "`state_db` holds a password, which Airflow would store and show",
                "put the database in an Airflow connection, and name it with `state_conn_id`",
            )

    def to_json(self) -> dict[str, Any]:
        """The arguments for Airflow to store. Refuses an `env` that holds a dbt secret."""
        if secret := next((name for name in self.env if name.startswith("DBT_ENV_SECRET")), None):
            raise OdsError(
                ErrorCode.PLAINTEXT_SECRET,
                f"`env` holds {secret}, which Airflow would store",
                "set it in the environment of Airflow's processes, or use `warehouse_conn_id`",
            )
        return asdict(self)

    @contextmanager
    def engine(self, *, own_target: bool = True, shared_state: bool = False) -> Iterator["Engine"]:
        """Yields the project's `Engine`, with a target folder of its own.

        `own_target=False` reads the project's usual artifacts, such as those of plain dbt.
        `shared_state` refuses a store that other machines can't reach.
        """
        from ods_engine import Engine
        from ods_engine.toolkit import dbt_variable, load_config

        folder = Path(self.project_dir).expanduser().absolute()
        if not folder.is_dir():
            hint = "`project_dir` must exist on every machine that runs the task"
            raise OdsError(ErrorCode.RUN_FAILED, f"there is no folder `{folder}`", hint)
        env = os.environ | warehouse_variables(self.warehouse_conn_id) | dict(self.env)
        env |= lineage_variables(env, folder)
        config = load_config(folder, env)
        state_db = state_address(self.state_conn_id) if self.state_conn_id else self.state_db
        if not is_writable(folder):
            if not dbt_variable(env, "DBT_LOG_PATH"):
                env["DBT_LOG_PATH"] = str(ods_home() / "logs" / folder.name)
            if state_db is None and config.get("state.db") is None:
                state_db = str(ods_home() / "state.db")
        with self._target_dir(folder, own_target) as target_dir:
            engine = Engine(
                folder,
                profiles_dir=self.profiles_dir,
                dbt_profile=self.dbt_profile,
                target=self.target,
                target_dir=target_dir,
                dbt=self.dbt,
                state_db=state_db,
                environment=self.environment,
                config=config,
                env=env,
            )
            if shared_state and engine._settings.store.path is not None:
                raise sqlite_refused()
            yield engine

    @contextmanager
    def _target_dir(self, folder: Path, own_target: bool) -> Iterator[str | None]:
        """Runs side by side must not overwrite each other's artifacts, or the DAG's manifest."""
        if self.target_dir or not own_target:
            yield self.target_dir
            return
        key = (str(folder), self.profiles_dir, self.dbt_profile, self.target, self.dbt)
        from ods_engine.toolkit import PARSE_FILES

        cached = {name: cache_path(key, f".{name}") for name in PARSE_FILES}
        with tempfile.TemporaryDirectory(prefix="ods-", ignore_cleanup_errors=True) as target_dir:
            for name, path in cached.items():
                with suppress(OSError):
                    earlier = path if path.is_file() else folder / "target" / name
                    shutil.copyfile(earlier, Path(target_dir, name))
            try:
                yield target_dir
            finally:
                for name, path in cached.items():
                    with suppress(OSError):
                        save_cached(path, Path(target_dir, name).read_bytes())


def origin_of(task_instance: Any) -> "RunOrigin":
    """The `RunOrigin` of a task instance, whether a worker's or the database's."""
    from ods_engine.results.base import RunOrigin

    index = task_instance.map_index
    is_mapped = index is not None and index >= 0
    return RunOrigin(
        system="airflow",
        job=task_instance.dag_id,
        run=task_instance.run_id,
        task=f"{task_instance.task_id}[{index}]" if is_mapped else task_instance.task_id,
        attempt=task_instance.try_number,
        url=getattr(task_instance, "log_url", None),
    )


def sqlite_refused() -> OdsError:
    """The error for a split project whose store is a SQLite file."""
    return OdsError(
        ErrorCode.CONFIG_INVALID,
        "a split project runs on many workers, which can't share a SQLite state database",
        "name a PostgreSQL connection with `state_conn_id`, or leave out `split_by`",
    )


def _has_password(address: str) -> bool:
    if "://" not in address:
        return False
    try:
        parts = urlsplit(address)
        return bool(parts.password) or "password" in parse_qs(parts.query)
    except ValueError:
        return "@" in address
