"""A review's findings as SARIF 2.1.0."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ods_engine import __version__
from ods_engine.toolkit import Rule, digest

if TYPE_CHECKING:
    from ods_engine.results.review import ReviewFinding, ReviewReport

_LEVELS = {"error": "error", "warn": "warning", "info": "note"}
_PLACES = {rule.code: place for place, rule in enumerate(Rule)}


def sarif(report: ReviewReport) -> str:
    """The findings as a SARIF document, with every rule described."""
    driver = {"name": "ODS", "version": __version__, "rules": list(map(_rule, Rule))}
    document = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": list(map(_result, report.findings))}],
    }
    return json.dumps(document, indent=2) + "\n"


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.code,
        "name": rule.label,
        "shortDescription": {"text": rule.about},
        "fullDescription": {"text": rule.about},
        "help": {"text": rule.fix},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
    }


def _result(finding: ReviewFinding) -> dict[str, Any]:
    file = {"uri": quote(finding.file, errors="replace"), "uriBaseId": "%SRCROOT%"}
    # In SARIF's plain text, brackets make a link and braces a placeholder.
    text = re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", finding.message))
    return {
        "ruleId": finding.code,
        "ruleIndex": _PLACES[finding.code],
        "level": _LEVELS[finding.severity],
        "message": {"text": text},
        "locations": [
            {"physicalLocation": {"artifactLocation": file, "region": {"startLine": finding.line}}}
        ],
        "partialFingerprints": {"ods/v1": digest(finding.code, finding.node, finding.column)},
    }
