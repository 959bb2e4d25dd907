"""Reason codes in a few words, the same on every surface."""

#: Builds that come from what ODS doesn't know.
MISSING_EVIDENCE = frozenset(
    {"code_unknown", "missing_data_evidence", "relation_unverified", "unknown_input"}
)
#: Decisions that may leave something other than what `dbt build` would, and why.
CAVEATS = {
    "within_lag_tolerance": "new data is within the lag tolerance",
    "quorum_not_met": "waiting for new data from every parent",
    "loaded_at_only": "a load time is the only evidence",
    "volatile_as_logic": "volatile SQL is treated as logic",
    "contents_not_checked": "the contents were not checked",
    "rendering_ignored": "only the templates were compared",
    "pre_cloned": "it starts from another target's rows",
    "deferred": "a parent is read in another target",
}
#: Codes that read badly with their underscores simply removed.
_LABELS = {
    "unsettled": "last build didn't finish",
    "full_refresh_requested": "full refresh",
    "code_unknown": "code not compiled yet",
    "upstream_code_unknown": "upstream not compiled yet",
    "relation_missing": "not in the warehouse",
    "relation_replaced": "replaced outside ODS",
    "relation_unverified": "warehouse not checked",
    "missing_data_evidence": "data may have changed",
    "clock": "reads the clock",
    "may_change_again": "another run may change it",
    "checks_changed": "test changed",
    "built_elsewhere": "cloned from another target",
    "upstream_same_contents": "upstream came out the same",
    "quorum_not_met": "waiting for every parent",
    "loaded_at_only": "load time is the only evidence",
    "volatile_as_logic": "volatile SQL counts as logic",
}


def reason_label(code: str) -> str:
    return _LABELS.get(code, code.replace("_", " "))
