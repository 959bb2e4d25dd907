"""What a language model's edit of a file may not do: run more, check less, or build elsewhere."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ods_engine.project.jinja_reach import strings_in
from ods_engine.project.jinja_tags import tags_in
from ods_engine.project.project_files import load_yaml
from ods_engine.project.source_map import CONFIG_CALL

_PLAIN_REF = re.compile(r"""\{\{\s*(ref|source)\((\s*['"][\w.]+['"]\s*,?){1,2}\)\s*\}\}""")
#: dbt runs these in a test's arguments, even without braces.
_BARE_CALL = re.compile(r"\s*(env_var|var|doc)\s*\(.*|\s*(ref|source)\s*\(.*\(.*", re.DOTALL)
#: A test takes its settings without `config` too.
_SETTINGS = {
    *("config", "unit_tests", "enabled", "severity", "warn_if", "error_if"),
    *("where", "limit", "fail_calc", "store_failures", "store_failures_as"),
}
_JINJA = "a repair may add no hook, and no Jinja but `ref` and `source`"
_SETTING = "a repair may add no hook, and change no setting or unit test"


def sql_objection(before: str, after: str) -> str | None:
    """Says why an edit of a model's SQL is not allowed, if it isn't."""
    if not _jinja(after) <= _jinja(before):
        return _JINJA
    lost = _jinja(before) - _jinja(after)
    return _SETTING if any(CONFIG_CALL.match(t) or "is_incremental" in t for t in lost) else None


def yaml_objection(before: str, after: str) -> str | None:
    """The same for YAML. It compares what loads, since one value has many spellings."""
    try:
        new = load_yaml(after)
    except ValueError:
        return "it leaves a file that is not valid YAML"
    try:
        old = load_yaml(before)
    except ValueError:
        is_layout = re.findall(r"[\w{}%#]+", before) == re.findall(r"[\w{}%#]+", after)
        return None if is_layout else "in YAML that doesn't load, a repair may only mend the layout"
    if not _jinja(*strings_in(new)) <= _jinja(*strings_in(old)):
        return _JINJA
    if [*_values(new, _SETTINGS)] != [*_values(old, _SETTINGS)]:
        return _SETTING
    return None if _tests(old) <= _tests(new) else "it takes away a test"


def _jinja(*texts: str) -> Counter[str]:
    tags = (text[tag.start : tag.end] for text in texts for tag in tags_in(text))
    calls = filter(_BARE_CALL.fullmatch, texts)
    return Counter([*calls, *(tag for tag in tags if not _PLAIN_REF.fullmatch(tag))])


def _tests(document: Any) -> Counter[str]:
    """Counts the tests by kind."""
    lists = (each for _, each in _values(document, {"tests", "data_tests"}))
    tests = (test for each in lists if isinstance(each, list) for test in each)
    return Counter(
        str(t.get("test_name") or [*t]) if isinstance(t, dict) else str([t]) for t in tests
    )


def _values(document: Any, keys: set[str]) -> Iterator[tuple[str, Any]]:
    """Yields each of these keys with its value, at any depth."""
    if isinstance(document, dict):
        for key, value in document.items():
            yield from [(key, value)] if key in keys else _values(value, keys)
    elif isinstance(document, list):
        for item in document:
            yield from _values(item, keys)
