import tomllib
import traceback
from pathlib import Path

import pytest

from ods_engine.config import SecretRef
from ods_engine.utils.errors import OdsError

CASES = tomllib.loads(Path(__file__).with_name("refused.toml").read_text())
UNREADABLE = {
    "large": ("#" * 300_000, "larger than 256 KiB"),
    "nested lists": ("a = " + "[" * 50_000 + "]" * 50_000, "32 levels"),
    "nested tables": ("policy.rules = " + "{a=" * 40 + "1" + "}" * 40, "32 levels"),
    "long key": ("a." * 100_000 + "a = 1", "32 levels"),
    "huge number": ("version = " + "9" * 10_000, "not valid TOML"),
    "utf-16": ("version = 1".encode("utf-16"), "save it as UTF-8"),
}


@pytest.mark.parametrize("name", CASES)
def test_refused_with_a_code_and_without_the_value(load, name):
    case = dict(CASES[name])
    code, says = case.pop("code"), case.pop("says")
    with pytest.raises(OdsError) as refusal:
        load(**case)
    assert (refusal.value.code, refusal.value.exit_status) == (code, 4)
    assert says in str(refusal.value)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("name", UNREADABLE)
def test_unreadable_file(load, name):
    content, says = UNREADABLE[name]
    with pytest.raises(OdsError, match=f"ODS-E0101.*ods.toml.*{says}"):
        load(project=content)


def test_deep_variable(load):
    with pytest.raises(OdsError, match=r"ODS-E0101.*32 levels"):
        load(env={"ODS__POLICY__RULES" + "__A" * 2000: "1"})


def test_a_broken_link_is_not_skipped(load, tmp_path):
    (tmp_path / "ods.toml").symlink_to(tmp_path / "gone")
    with pytest.raises(OdsError, match="ODS-E0101"):
        load()


@pytest.mark.parametrize("env", [{}, {"KEY": ""}])
def test_unset_secret(env):
    with pytest.raises(OdsError, match="KEY is unset or empty"):
        SecretRef("KEY").resolve(env)
