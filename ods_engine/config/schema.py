"""Every configuration key, with its type and its default.

`Settings.values` is a `Document`. A default of None means that the key is not set, and its
comment says what holds then.
"""

import re
from typing import Annotated, Any, Literal

from ods_engine.config.secrets import SecretRef
from ods_engine.config.sections import Check, Field, Section


def _text_or_secret(value: Any) -> Any:
    if isinstance(value, SecretRef) or (isinstance(value, str) and value and "\0" not in value):
        return value
    raise ValueError("should be a path, a postgresql:// URL or a secret reference")


def _secret(value: Any) -> Any:
    if isinstance(value, SecretRef):
        return value
    raise ValueError('should be a secret reference, such as { secret = "env:NAME" }')


def _known_version(version: int) -> int:
    if version != 1:
        raise ValueError("should be 1, the only version that this ODS reads")
    return version


def _time_of_day(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", value):
        return value.zfill(5)
    raise ValueError('should be a time of day in quotes, such as "07:30"')


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("should hold no NUL character")
    return text


Text = Annotated[str, Field(min_length=1), Check(_without_nul)]
Count = Annotated[int, Field(ge=0)]
TimeOfDay = Annotated[Any, Check(_time_of_day)]


class ProjectSection(Section):
    """`[project]`: the project's name."""

    name: Text | None = None


class OutputSection(Section):
    """`[output]`: how commands print their results."""

    format: Literal["human", "plain", "json"] | None = None
    color: Literal["auto", "always", "never"] | None = None
    width: Annotated[int, Field(ge=20, le=65535)] | None = None


class LogSection(Section):
    """`[log]`: how much ODS logs."""

    level: Literal["off", "error", "warn", "info", "debug", "trace"] | None = None


class CostSection(Section):
    """`[state.cost]`: the price of an hour of building, to show savings as money."""

    rate_per_hour: Annotated[float, Field(ge=0)]
    unit: Text


class StateSection(Section):
    """`[state]`: the store, and how runs decide what to reuse."""

    db: Annotated[Any, Check(_text_or_secret)] = None
    environment: Text | None = None
    cost: CostSection | None = None
    digest_key: Annotated[Any, Check(_secret)] = None
    #: Unset, each scan is decided by its cost.
    scan_budget_rows: Count | None = None
    skip_hooks_when_idle: bool = False
    driver: Literal["auto", "worker", "cli"] = "auto"
    lease_wait_secs: Count = 3600
    precision: Literal["column", "model"] = "column"
    #: Unset, it is on where scans are not billed.
    early_cutoff: bool | None = None
    run_started_at: Literal["stamp", "value", "logic"] = "stamp"
    full_refresh_on_logic_change: bool = False
    append_only_sources: list[Text] = []
    only_ods_writes: list[Text] = []
    constant_functions: list[Text] = []
    #: Unset, the profile's `defer_to_target` counts, and then `prod`.
    defer_to_target: Text | None = None
    retention_runs: Annotated[int, Field(ge=1, le=1_000_000_000)] = 200
    retention_days: Annotated[int, Field(ge=0, le=36500)] = 90


class OpenLineageSection(Section):
    """`[openlineage]`: what OpenLineage events hold, and how they are sent."""

    sql: bool = False
    job_name: Text | None = None
    dataset_namespace: Text | None = None
    dataset_case: Literal["keep", "lower", "upper"] = "keep"
    indirect_in_fields: bool = False
    wait_secs: Annotated[int, Field(ge=0, le=86400)] = 3
    max_event_bytes: Annotated[int, Field(ge=1000)] = 1_000_000
    max_queue_bytes: Annotated[int, Field(ge=1000)] = 100_000_000


class HealthSelector(Section):
    """The nodes that a health check applies to."""

    resource_type: list[str] | None = None
    tags: list[str] | None = None
    path: list[str] | None = None
    name: list[str] | None = None


class HealthCheck(Section):
    """`[health.builtin.NAME]`: a check's severity and its nodes."""

    severity: Literal["error", "warn", "info", "off"] | None = None
    select: HealthSelector | None = None
    exclude: HealthSelector | None = None


class RegisteredCheck(HealthCheck):
    """`[health.registered.NAME]`: the same for a check from a plugin."""

    timeout_secs: Annotated[int, Field(ge=1, le=3600)] = 60


class Deadline(Section):
    """`[health.deadlines.NAME]`: the time of day by which some nodes must be built."""

    select: HealthSelector
    by: TimeOfDay
    after: TimeOfDay | None = None
    timezone: Text | None = None
    days: list[Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]] | None = None


class NullRates(Section):
    """`[health.null_rates.NAME]`: columns whose share of nulls is watched."""

    select: HealthSelector
    columns: Annotated[list[Text], Field(min_length=1)]


class HealthSection(Section):
    """`[health]`: the health checks."""

    unknown_counts_as: Literal["unknown", "warning"] = "unknown"
    min_history_days: Count = 7
    hold_stale_sources: bool = False
    builtin: dict[str, HealthCheck] | None = None
    registered: dict[str, RegisteredCheck] | None = None
    deadlines: dict[str, Deadline] | None = None
    null_rates: dict[str, NullRates] | None = None


class AlertRoute(Section):
    """The webhook that alerts of one severity go to."""

    webhook: Annotated[Any, Check(_secret)]
    format: Literal["json", "slack"] = "json"


class AlertsSection(Section):
    """`[alerts]`: where errors and warnings are sent."""

    errors: AlertRoute | None = None
    warnings: AlertRoute | None = None


class FileLocation(Section):
    """`[metadata.locations.NAME]`: a folder or bucket of files whose schemas are tracked."""

    url: Text
    options: dict[str, Any] | None = None


class MetadataSection(Section):
    """`[metadata]`: how the schemas of sources are tracked."""

    probe_budget: Count = 25
    locations: dict[str, FileLocation] | None = None


class CiSection(Section):
    """`[ci]`: the severities of findings, and the keys that match rows in a data diff."""

    severity: dict[str, Literal["error", "warn", "info", "off"]] | None = None
    reader_days: Annotated[int, Field(ge=1, le=36500)] = 30
    keys: dict[str, Annotated[list[Text], Field(min_length=1)]] | None = None


class UsageSection(Section):
    """`[usage]`: whose queries don't count as use."""

    ignore_readers: list[Text] = []


class ServeSection(Section):
    """`[serve]`: the token that the dashboard asks for."""

    token: Annotated[Any, Check(_secret)] = None


class AgentSection(Section):
    """`[agent]`: the language model that `ods agent` may call. With none, it calls none."""

    model: Text | None = None
    base_url: Text | None = None
    api_key: Annotated[Any, Check(_secret)] = None
    max_steps: Annotated[int, Field(ge=1, le=100)] = 8
    timeout_secs: Annotated[int, Field(ge=1, le=3600)] = 120


class PolicySection(Section):
    """`[policy]`: accepted so that files that have it still load."""

    rules: dict[str, Any] | None = None


class Provider(Section):
    """`[providers.NAME]`: a tool that ODS drives, and its settings."""

    kind: Text | None = None
    settings: dict[str, Any] | None = None


class DbtSettings(Section):
    """The settings of the provider whose kind is `dbt`."""

    program: Text | None = None
    project_dir: Text | None = None
    profiles_dir: Text | None = None
    profile: Text | None = None
    target: Text | None = None
    target_dir: Text | None = None


class Document(Section):
    """The whole of ods.toml."""

    version: Annotated[int, Check(_known_version)] | None = None
    default_profile: Text | None = None
    project: ProjectSection | None = None
    output: OutputSection | None = None
    log: LogSection | None = None
    state: StateSection = StateSection()
    openlineage: OpenLineageSection = OpenLineageSection()
    health: HealthSection = HealthSection()
    metadata: MetadataSection = MetadataSection()
    alerts: AlertsSection = AlertsSection()
    ci: CiSection = CiSection()
    usage: UsageSection = UsageSection()
    serve: ServeSection = ServeSection()
    agent: AgentSection = AgentSection()
    policy: PolicySection | None = None
    providers: dict[str, Provider] | None = None
