"""`Review`: loads the base and the head, runs every check, and writes the report."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from ods_engine.config.settings import Settings
from ods_engine.context.project_context import existing_store
from ods_engine.dbt.invocation import usage_error
from ods_engine.features.ci import audience, timings
from ods_engine.features.ci.checkout import check_out
from ods_engine.features.ci.comparison import ProjectComparison
from ods_engine.features.ci.edited_copy import edited_copy
from ods_engine.features.ci.file_locations import ViolationLocator
from ods_engine.features.ci.impact_rules import impact_violations
from ods_engine.features.ci.interfaces import interface_violations
from ods_engine.features.ci.lost_refs import lost_ref_violations
from ods_engine.features.ci.offline_compile import OfflineDbt
from ods_engine.features.ci.project_folder import broken_yaml
from ods_engine.features.ci.project_version import (
    ProjectVersion,
    graphs,
    read_version,
    staleness,
    with_artifact_sql,
)
from ods_engine.features.ci.rules import Rule, RuleViolation, severities
from ods_engine.features.usage.readers import recent_readers
from ods_engine.lineage.graph import QUERY_KINDS, Dataset
from ods_engine.lineage.impact import Risk
from ods_engine.models.records import NodeRecord
from ods_engine.project.graph import Project
from ods_engine.results.events import Notice, RunEvent
from ods_engine.results.review import (
    RebuiltNode,
    ReviewBase,
    ReviewBuild,
    ReviewFinding,
    ReviewOutcome,
    ReviewReport,
    Severity,
    SparedNode,
)
from ods_engine.runs.deferral import DEFAULT_DEFER_TARGET
from ods_engine.runs.listener import ListenerFactory
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.utils.paths import typed_path
from ods_engine.warehouses.probes import ProbeFailure

_UNCHECKED = (
    *(Rule.UNKNOWN, Rule.PACKAGES_CHANGED, Rule.STALE_ARTIFACTS),
    *(Rule.MISSING_COLUMN, Rule.NOT_COMPARED),
)


class Review:
    """Compares the project with a base. Findings are in the report; they never raise."""

    def __init__(
        self,
        settings: Settings,
        *,
        vars: Mapping[str, Any] | None = None,
        on_event: Callable[[RunEvent], None] | None = None,
        listeners: ListenerFactory = lambda context: (),
    ) -> None:
        self._settings = settings
        self._vars = vars or {}
        self._on_event = on_event or (lambda event: None)
        self._listeners = listeners

    def against(
        self,
        base: str | Path | None = None,
        *,
        base_ref: str | None = None,
        compile: bool = False,
        build: bool = False,
    ) -> ReviewReport:
        """Reviews the project against a folder of artifacts or a git ref.

        `base` is a folder of dbt's artifacts. With it alone, nothing is started or written.

        `compile` has dbt compile the project, without the warehouse, unless its artifacts are
        complete and current; `base_ref` and `build` always do. `build` also builds and tests what
        is affected, in the current target, and compares its data with the base's.
        """
        if (base is None) == (base_ref is None):
            raise usage_error("a review needs one base", "give --base DIR or --base-ref REF")
        review = _ReviewRun(self._settings, self._vars, self._on_event, self._listeners, build)
        if base_ref is None:
            return review.against_artifacts(str(base), compile or build)
        with tempfile.TemporaryDirectory(prefix="ods-") as folder:
            return review.against_ref(base_ref, Path(folder))


class EditReview:
    """Reviews edits of the project that aren't written yet. It compiles the project once."""

    def __init__(self, settings: Settings, vars: Mapping[str, Any]) -> None:
        self._settings, self._vars = settings, vars
        self._base: ProjectVersion | ProbeFailure | None = None

    def of(self, files: Mapping[Path, bytes | None]) -> ReviewReport:
        """Reviews the project with these files, or without those that are None, against itself."""
        settings = self._settings
        review = _ReviewRun(settings, self._vars, lambda event: None, lambda context: (), False)
        with tempfile.TemporaryDirectory(prefix="ods-") as folder:
            copy = edited_copy(settings.project_dir, files, Path(folder))
            self._base, head = review.compile_both(settings.project_dir, copy, self._base)
            # An edit that makes the project parse again has nothing to be compared with.
            base = head if isinstance(self._base, ProbeFailure) else self._base
            return review.against_version(_parsed_base(base, "before or after the edit"), head)


class _ReviewRun:
    """One review."""

    def __init__(
        self,
        settings: Settings,
        vars: Mapping[str, Any],
        on_event: Callable[[RunEvent], None],
        listeners: ListenerFactory,
        build: bool,
    ) -> None:
        self._listeners = listeners
        self._settings, self._vars, self._on_event, self._build = settings, vars, on_event, build
        self._levels = severities(settings.config)
        self._stopping = threading.Event()
        self._dbt = OfflineDbt(settings, vars, self._stopping.is_set)
        self._violations: list[RuleViolation] = []
        self._warnings: list[str] = []
        beside, found = settings.project_dir / "ods.toml", settings.config.project_dir
        if beside.is_file() and (found is None or found.resolve() != beside.parent.resolve()):
            self._warnings.append(
                f"`{settings.show(beside)}` wasn't read, so its severities and keys don't apply: "
                "run this in its folder"
            )

    def against_artifacts(self, name: str, may_compile: bool) -> ReviewReport:
        settings = self._settings
        path = typed_path(settings.working_dir, name)
        folder = path.parent if path.name == "manifest.json" else path
        try:
            base = read_version(folder / "manifest.json", folder.parent)
        except OdsError as error:
            hint = "name the target folder of the base's last `dbt build` or `dbt compile`"
            message = f"the base can't be used: {error.message}"
            raise OdsError(ErrorCode.REVIEW_BASE, message, hint) from error
        builds = self._last_builds(base.project)
        # The store finds the SQL of reused models by the target that built them.
        names = {node.relation_name for node in base.project.buildable}
        places = (record.place for record in builds.values() if record.place)
        target = next((p.target for p in places if p.relation_name in names), settings.target)
        theirs = replace(
            settings, target_dir=folder, target=target, environment=None, session_manifest=None
        )
        base = with_artifact_sql(base, theirs, self._vars)
        head = self._head(may_compile)
        return self._report(ReviewBase(name=name), base, head, folder, builds, None)

    def against_ref(self, ref: str, folder: Path) -> ReviewReport:
        settings = self._settings
        checkout = check_out(settings.project_dir, ref, folder, settings.env)
        self._say(f"compiling the project and {checkout.commit[:12]}, without the warehouse")
        base, head = self.compile_both(checkout.project_dir, settings.project_dir)
        base = _parsed_base(base, f"at `{ref}`")
        base = replace(base, borrowed_packages=checkout.changed_packages)
        for path in checkout.missing_submodules:
            message = f"the submodule `{path}` moved from a commit that this clone lacks"
            self._violations.append(RuleViolation(Rule.PACKAGES_CHANGED, message))
        if checkout.had_other_packages:
            message = "the packages changed, and both sides were compiled with the installed ones"
            self._violations.append(RuleViolation(Rule.PACKAGES_CHANGED, message))
        about = ReviewBase(name=ref, commit=checkout.commit)
        builds = self._last_builds(base.project)
        return self._report(about, base, head, settings.target_dir, builds, checkout.project_dir)

    def against_version(
        self, base: ProjectVersion, head: ProjectVersion | ProbeFailure
    ) -> ReviewReport:
        about, builds = ReviewBase(name="the saved project"), self._last_builds(base.project)
        return self._report(about, base, head, self._settings.target_dir, builds, None)

    def compile_both(
        self, base_dir: Path, head_dir: Path, base: ProjectVersion | ProbeFailure | None = None
    ) -> tuple[ProjectVersion | ProbeFailure, ProjectVersion | ProbeFailure]:
        """Compiles two folders side by side, or only the head's if the base is given."""
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(lambda: base or self._dbt.compile(base_dir))
            try:
                head, base = self._dbt.compile(head_dir), waiting.result()
            except BaseException:
                self._stopping.set()
                raise
        if isinstance(head, ProbeFailure):
            self._dbt.require_profile()
        return base, head

    def _head(self, may_compile: bool) -> ProjectVersion | ProbeFailure:
        settings = self._settings
        manifest = settings.manifest
        may_compile &= self._build or (settings.project_dir / "dbt_project.yml").is_file()
        found = stale = None
        if manifest.exists() or not may_compile:
            version = read_version(manifest, settings.project_dir)
            found = with_artifact_sql(version, settings, self._vars)
            stale = staleness(settings, found)
        is_whole = found is not None and all(
            node.id in found.sql or node.is_python for node in found.project.of_kind(*QUERY_KINDS)
        )
        if found and not (may_compile and (stale or not is_whole or self._vars or self._build)):
            if stale:
                message = f"{stale}, so this review may miss that edit"
                self._violations.append(RuleViolation(Rule.STALE_ARTIFACTS, message))
            return found
        self._say("compiling the project, without the warehouse")
        head = self._dbt.compile(settings.project_dir)
        if not found or stale or self._vars or (self._build and isinstance(head, ProbeFailure)):
            if isinstance(head, ProbeFailure):
                self._dbt.require_profile()
            return head
        if isinstance(head, ProbeFailure):
            # These very files were parsed before, so what is missing is a profile or a variable.
            self._warnings.append(f"the artifacts are used as they are: {head.message}")
            return found
        if head.project.by_key.keys() != found.project.by_key.keys():
            return head
        # What dbt compiled in the warehouse is still current, and for this target.
        introspective = head.introspective.difference(found.sql)
        return replace(head, sql={**found.sql, **head.sql}, introspective=introspective)

    def _report(
        self,
        about: ReviewBase,
        base: ProjectVersion,
        head: ProjectVersion | ProbeFailure,
        artifacts: Path,
        builds: Mapping[str, NodeRecord],
        checkout: Path | None,
    ) -> ReviewReport:
        settings, violations = self._settings, self._violations
        if isinstance(head, ProbeFailure):
            is_syntax = "Syntax error" in head.message
            place = broken_yaml(settings.project_dir.resolve()) if is_syntax else None
            message = f"dbt can't parse the project: {head.message}"
            violations.append(RuleViolation(Rule.PROJECT_INVALID, message, place=place))
            violations += lost_ref_violations(base.project, settings.project_dir, datetime.now(UTC))
            return self._with_findings(
                ReviewReport(base=about, outcome="unknown"), base.project.name
            )
        self._check_same_project(base.project, head.project)
        listings = list(dict.fromkeys([artifacts, settings.target_dir]))
        comparison = ProjectComparison(base, head, *graphs(base, head, listings))
        violations += impact_violations(comparison)
        violations += interface_violations(comparison, datetime.now(UTC))
        days = settings.values.ci.reader_days
        wanted = audience.changed_reads(comparison)
        usage = recent_readers(settings, days, wanted, project=head.project.name)
        violations += audience.usage_violations(comparison, usage.readers)
        times = timings.last_times(builds, artifacts)
        exposures = audience.exposures(comparison)
        rebuilt, spared = comparison.to_rebuild, comparison.spared
        changes = list(comparison.changes())
        report = ReviewReport(
            base=about,
            outcome="passed" if changes or rebuilt else "unchanged",
            changes=changes,
            verdicts=comparison.impact.verdicts,
            outcomes=comparison.impact.counts,
            rebuild=[_rebuilt(comparison, each, times.get(each.id)) for each in rebuilt],
            spared=[_spared(comparison, d, times.get(d.id)) for d in spared],
            tests=sorted(map(comparison.name, comparison.tests)),
            rebuild_time=timings.estimate(
                times, [*(each.id for each in rebuilt), *(each.id for each in comparison.tests)]
            ),
            spared_time=timings.estimate(times, (each.id for each in spared)),
            exposures=exposures,
            owners=audience.owners(comparison, exposures),
            readers=usage.readers,
            reader_evidence=usage.evidence,
            build=self._build_and_compare(comparison, artifacts, checkout)
            if self._build and not head.invalid
            else None,
        )
        return self._with_findings(report, head.project.name)

    def _build_and_compare(
        self, comparison: ProjectComparison, artifacts: Path, checkout: Path | None
    ) -> ReviewBuild:
        from ods_engine.features.ci.build import (  # Only a build pays for these.
            CiBuild,
            build_violations,
        )

        def base_in(target: str) -> Project:
            if checkout is None:
                return comparison.base.project
            self._say(f"dbt parse: where the base is in {target}")
            return _parsed_base(self._dbt.parse(checkout, target), f"in `{target}`").project

        build = CiBuild(
            self._settings,
            self._vars,
            self._on_event,
            self._violations.append,
            comparison,
            base_in,
            self._listeners,
            artifacts if checkout is None else None,
        ).run()
        self._violations += build_violations(comparison, build)
        self._warnings += build.run.warnings if build.run else ()
        return build

    def _with_findings(self, report: ReviewReport, project: str) -> ReviewReport:
        locator = ViolationLocator(self._settings.project_dir, project)
        findings = list(self._findings(dict.fromkeys(self._violations), locator))
        findings.sort(key=lambda each: (get_args(Severity).index(each.severity), each.code))
        outcome: ReviewOutcome = report.outcome
        if any(each.severity == "error" for each in findings):
            outcome = "blocked"
        elif any(violation.rule in _UNCHECKED for violation in self._violations):
            outcome = "unknown"
        update = {"outcome": outcome, "findings": findings, "warnings": self._warnings}
        return report.model_copy(update=update)

    def _findings(
        self, violations: Iterable[RuleViolation], locator: ViolationLocator
    ) -> Iterable[ReviewFinding]:
        for violation in violations:
            if (severity := self._levels[violation.rule]) != "off":
                file, line = locator.place(violation)
                yield ReviewFinding(
                    code=violation.rule.code,
                    name=violation.rule.label,
                    severity=severity,
                    message=violation.message,
                    fix=violation.rule.fix,
                    node=violation.node.public_id if violation.node else None,
                    column=violation.column,
                    file=file,
                    line=line,
                )

    def _last_builds(self, project: Project) -> dict[str, NodeRecord]:
        target = self._settings.values.state.defer_to_target or DEFAULT_DEFER_TARGET
        try:
            with existing_store(self._settings) as database:
                return timings.last_builds(database, project, target) if database else {}
        except OdsError as error:
            self._warnings.append(f"no timings were read from the store: {error.message}")
            return {}

    def _check_same_project(self, base: Project, head: Project) -> None:
        if base.adapter != head.adapter:
            raise OdsError(
                ErrorCode.REVIEW_BASE,
                f"the base was compiled for {base.adapter}, and the project for {head.adapter}",
                "compile both for one kind of warehouse, as --base-ref does",
            )
        if base.name != head.name:
            self._warnings.append(
                f"the base is the project `{base.name}`, so no node of `{head.name}` matches it"
            )

    def _say(self, message: str) -> None:
        now = datetime.now(UTC)
        self._on_event(Notice(run_id="", scope="", at=now, level="step", message=message))


def _parsed_base(base: ProjectVersion | ProbeFailure, where: str) -> ProjectVersion:
    if isinstance(base, ProbeFailure):
        raise OdsError(
            ErrorCode.REVIEW_BASE,
            f"dbt can't parse the base {where}: {base.message}",
            "the base is parsed with your current profile, vars and packages; if that fails, "
            "name its artifacts with --base",
        )
    return base


def _rebuilt(comparison: ProjectComparison, dataset: Dataset, last_ms: int | None) -> RebuiltNode:
    key, effect = dataset.id, comparison.impact.reach.effects.get(dataset.id)
    problems = comparison.impact.problems_of(key)
    breaks = [each.message for each in problems if each.risk >= Risk.LATER]
    reasons = [
        *(comparison.edits.to_run.get(key) or ()),
        *(["it is new"] if key not in comparison.base.project.nodes else []),
        *(each.message for each in (effect.reasons if effect else ())),
        *breaks,
        "its parent's columns change"
        if key in comparison.reached
        else "the warehouse drops this view along with its parent",
    ]
    verdict = effect.verdict if effect else "affected"
    if breaks:
        verdict = "breaks"
    elif dataset.is_opaque and key in comparison.reached:
        verdict = "unknown"
    return RebuiltNode(
        node=key,
        name=dataset.name,
        outcome=comparison.impact.outcome(key),
        verdict=verdict,
        why=reasons[0],
        last_ms=last_ms,
    )


def _spared(comparison: ProjectComparison, dataset: Dataset, last_ms: int | None) -> SparedNode:
    outcome = comparison.impact.outcome(dataset.id)
    return SparedNode(node=dataset.id, name=dataset.name, outcome=outcome, last_ms=last_ms)
