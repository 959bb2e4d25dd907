"""Lists the features that attach to every run."""

from ods_engine.features.drift.listener import DriftListener
from ods_engine.features.failures.listener import FailureListener
from ods_engine.features.health.listener import HealthListener
from ods_engine.features.openlineage.listener import OpenLineageListener
from ods_engine.runs.context import RunContext
from ods_engine.runs.listener import RunListener


def run_listeners(context: RunContext) -> list[RunListener]:
    """Makes the listeners of one run, in the order in which they are called."""
    return [
        DriftListener(),
        FailureListener(context),
        HealthListener(context),
        OpenLineageListener(context),
    ]
