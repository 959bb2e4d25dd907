"""The error of a run that dbt couldn't begin."""

from typing import TYPE_CHECKING

from ods_engine.utils.errors import OdsError

if TYPE_CHECKING:
    from ods_engine.results.failures import FailedStartReport


class FailedStartError(OdsError):
    """Its text ends with the explanation, so that whatever shows the error shows that too."""

    report: "FailedStartReport"

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *(each.text for each in self.report.failures)])
