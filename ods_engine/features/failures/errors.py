"""The error of a run that dbt couldn't begin."""

from typing import TYPE_CHECKING

from ods_engine.utils.errors import OdsError

if TYPE_CHECKING:
    from ods_engine.results.failures import FailedStartReport


class FailedStartError(OdsError):
    """dbt couldn't begin the run. The error's text ends with the explanation in `report`."""

    report: "FailedStartReport"

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *(each.text for each in self.report.failures)])
