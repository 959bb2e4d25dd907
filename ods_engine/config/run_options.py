"""`RunOptions`: what a caller asks of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ods_engine.results.base import RunOrigin

Command = Literal["build", "run", "seed", "snapshot", "test", "compile"]
#: Holds a `RunOrigin` as JSON, for a run that is given none.
ORIGIN_VARIABLE = "ODS_ORIGIN"


@dataclass(frozen=True, kw_only=True)
class ParentRun:
    """The orchestrator's run, as OpenLineage names it."""

    namespace: str
    job: str
    #: A UUID.
    run_id: str
    #: The run at the top, such as a task's DAG run. None when it is this one.
    root: "ParentRun | None" = None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The flags of `ods state build` and its siblings. Selection is dbt's own."""

    select: Sequence[str] = ()
    exclude: Sequence[str] = ()
    selector: str | None = None
    #: dbt's unique ids. The run takes only these, tests included, out of what else selects.
    nodes: Sequence[str] | None = None
    #: dbt's unique ids of selected nodes to build even if they could be reused.
    force: Sequence[str] = ()
    indirect_selection: Literal["eager", "cautious", "buildable", "empty"] = "eager"
    #: A folder of dbt artifacts for `state:` and `result:` selectors. Never used to defer.
    state: Path | str | None = None
    resource_types: Sequence[str] = ()
    exclude_resource_types: Sequence[str] = ()
    #: None follows `DBT_FULL_REFRESH`.
    full_refresh: bool | None = None
    #: YAML text, as dbt's `--vars` takes it, or a mapping.
    vars: str | Mapping[str, Any] | None = None
    event_time_start: str | None = None
    event_time_end: str | None = None
    #: Options about how dbt runs and logs, such as `--threads 8`.
    dbt_args: Sequence[str] = ()
    dry_run: bool = False
    #: Run every selected test, even those whose recorded result still stands.
    all_tests: bool = False
    #: False copies nothing from another target, and takes no test result from one.
    clone: bool = True
    #: False never reads a missing, unselected parent in another target.
    defer: bool = True
    #: False plans from the artifacts in the target folder, and measures no source.
    compile: bool = True
    #: False measures no source; versions then come from `sources`.
    source_freshness: bool = True
    #: The output of `dbt source freshness`.
    sources: Path | str | None = None
    #: For OpenLineage. It wins over `OPENLINEAGE_CONTEXT` and `OPENLINEAGE_PARENT_ID`.
    parent: ParentRun | None = None
    #: Kept with the run in the store.
    origin: "RunOrigin | None" = None
    #: How long to wait for another run. None follows `state.lease_wait_secs`.
    wait_secs: int | None = None
