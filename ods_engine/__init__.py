"""ODS as a library. These names are its public surface; they load on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ods_engine.config.run_options import ParentRun, RunOptions
    from ods_engine.engine import Engine
    from ods_engine.features.ci.service import Review
    from ods_engine.features.doctor.checks import checkup
    from ods_engine.features.drift.service import Metadata
    from ods_engine.features.erd.service import Erd
    from ods_engine.features.failures.errors import FailedStartError
    from ods_engine.features.usage.service import Usage
    from ods_engine.lineage import Lineage
    from ods_engine.results.base import RunOrigin
    from ods_engine.results.doctor import CheckupReport
    from ods_engine.results.drift import SourceDrift
    from ods_engine.results.erd import DiagramReport, EntityReport, ValidationReport
    from ods_engine.results.events import (
        CheckFinished,
        ColumnInput,
        DbtOutput,
        FailureExplained,
        NodeColumn,
        NodeFinished,
        NodeQueued,
        NodeStarted,
        Notice,
        Planned,
        RunEvent,
        RunFinished,
        RunStarted,
    )
    from ods_engine.results.export import ExportReport
    from ods_engine.results.failures import FailureExplanation, FailureReport
    from ods_engine.results.health import HealthReport
    from ods_engine.results.history import (
        BackupReport,
        DiffReport,
        DoctorReport,
        HistoryReport,
        NodeHistoryReport,
        ResetReport,
        RunHistoryReport,
        RunSummary,
        SavingsReport,
    )
    from ods_engine.results.lineage import (
        ColumnsReport,
        CompareReport,
        ImpactReport,
        LineageDocument,
        LineageExportReport,
        LineageGraphReport,
    )
    from ods_engine.results.metadata import (
        GeneratedSources,
        MetadataExportReport,
        MetadataStatus,
        PropagationReport,
        RefreshReport,
    )
    from ods_engine.results.openlineage import FlushReport
    from ods_engine.results.plan import (
        Action,
        ExplainReport,
        GraphReport,
        Plan,
        PlanEntry,
        PlanReport,
        PoliciesReport,
        Reason,
        ReasonCode,
    )
    from ods_engine.results.review import ReviewReport
    from ods_engine.results.run import CheckRun, NodeStats, RecordReport, RunReport, SourceVersion
    from ods_engine.results.usage import UnusedReport, UsageImportReport, WhoReport
    from ods_engine.runs.run import Run
    from ods_engine.utils.errors import ErrorCode, OdsError
    from ods_engine.version import __version__

__all__ = [
    "Action",
    "BackupReport",
    "CheckFinished",
    "CheckRun",
    "CheckupReport",
    "ColumnInput",
    "ColumnsReport",
    "CompareReport",
    "DbtOutput",
    "DiagramReport",
    "DiffReport",
    "DoctorReport",
    "Engine",
    "EntityReport",
    "Erd",
    "ErrorCode",
    "ExplainReport",
    "ExportReport",
    "FailedStartError",
    "FailureExplained",
    "FailureExplanation",
    "FailureReport",
    "FlushReport",
    "GeneratedSources",
    "GraphReport",
    "HealthReport",
    "HistoryReport",
    "ImpactReport",
    "Lineage",
    "LineageDocument",
    "LineageExportReport",
    "LineageGraphReport",
    "Metadata",
    "MetadataExportReport",
    "MetadataStatus",
    "NodeColumn",
    "NodeFinished",
    "NodeHistoryReport",
    "NodeQueued",
    "NodeStarted",
    "NodeStats",
    "Notice",
    "OdsError",
    "ParentRun",
    "Plan",
    "PlanEntry",
    "PlanReport",
    "Planned",
    "PoliciesReport",
    "PropagationReport",
    "Reason",
    "ReasonCode",
    "RecordReport",
    "RefreshReport",
    "ResetReport",
    "Review",
    "ReviewReport",
    "Run",
    "RunEvent",
    "RunFinished",
    "RunHistoryReport",
    "RunOptions",
    "RunOrigin",
    "RunReport",
    "RunStarted",
    "RunSummary",
    "SavingsReport",
    "SourceDrift",
    "SourceVersion",
    "UnusedReport",
    "Usage",
    "UsageImportReport",
    "ValidationReport",
    "WhoReport",
    "__version__",
    "checkup",
]

#: Cheapest first, so that a light name never imports the engine.
_MODULES = (
    "version",
    "utils.errors",
    "features.failures.errors",
    "config.run_options",
    "results.base",
    "results.plan",
    "results.failures",
    "results.run",
    "results.events",
    "results.history",
    "results.export",
    "results.health",
    "results.openlineage",
    "results.lineage",
    "results.metadata",
    "results.usage",
    "results.erd",
    "results.review",
    "features.usage.service",
    "features.erd.service",
    "features.ci.service",
    "runs.run",
    "lineage",
    "features.drift.service",
    "features.doctor.checks",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        # The engine is first for its own name: it starts dbt before it loads the results.
        for module_name in ("engine",) if name == "Engine" else _MODULES:
            module = importlib.import_module(f"ods_engine.{module_name}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'ods_engine' has no attribute '{name}'")
