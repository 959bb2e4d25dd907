"""The old name of `Redactor` for OpenLineage."""

from ods_engine.redaction.redactor import Redactor

Masker = Redactor
