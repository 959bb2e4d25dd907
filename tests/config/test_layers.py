import pytest

from ods_engine.config import Flag, SecretRef, load_config

EVERY_KEY = """\
version = 1
project.name = "café"
output = { format = "plain", color = "never", width = 20 }
log.level = "trace"

[state]
db = "postgresql://me@localhost:5432/ods?application_name=a@b"
environment = "dev"
cost = { rate_per_hour = 0, unit = "credits" }
digest_key = { secret = "env:KEY" }
scan_budget_rows = 0
skip_hooks_when_idle = true
driver = "cli"
lease_wait_secs = 0

[health]
unknown_counts_as = "warning"
builtin.tests_required = { severity = "off", select.path = ["a/**"], exclude.tags = ["b"] }

[policy.rules]
anything = 1

[providers.vault_token]
kind = "other"
settings = { token_url = "https://localhost:8200/a@b", max_tokens = 5 }
"""


def values(config):
    return {setting.key: setting.value for setting in config.under()}


def test_each_layer_beats_those_below_it(load, tmp_path):
    config = load(
        user="output.width = 21\nprofiles.ci.output.width = 24",
        project="output.width = 22\nprofiles.ci.output.width = 25\nprofiles.no.output.width = 99",
        local="output.width = 23",
        env={"ODS__OUTPUT__WIDTH": "26"},
        flags=[Flag("--width", "output.width", 27)],
        profile="ci",
    )
    width = config.get("output.width")
    assert [(s.value, s.origin, s.base_dir) for s in (width, *width.overridden)] == [
        (27, "--width", None),
        (26, "ODS__OUTPUT__WIDTH", None),
        (25, "profile ci", tmp_path / "repo"),
        (24, "profile ci", tmp_path / "xdg/ods"),
        (23, "local config", tmp_path / "repo/.ods"),
        (22, "project config", tmp_path / "repo"),
        (21, "user config", tmp_path / "xdg/ods"),
    ]
    assert config.project_dir == tmp_path / "repo"


def test_profile_precedence(load):
    project = "default_profile = 'a'\n[profiles.a]\n[profiles.b]\n[profiles.c]"
    assert load(project=project, env={"ODS_PROFILE": ""}).profile == ("a", "default_profile")
    assert load(env={"ODS_PROFILE": "b"}).profile == ("b", "ODS_PROFILE")
    assert load(env={"ODS_PROFILE": "b"}, profile="c").profile == ("c", "--profile")


def test_only_the_nearest_project_file_counts(load, tmp_path):
    (tmp_path / "ods.toml").write_text("project.name = 'outer'\noutput.width = 50")
    assert values(load(project="project.name = 'inner'")) == {"project.name": "inner"}


@pytest.mark.parametrize(
    ("variables", "folder"),
    [(["XDG_CONFIG_HOME", "HOME"], "."), (["HOME", "APPDATA"], ".config"), (["APPDATA"], ".")],
)
def test_where_the_user_file_is(tmp_path, variables, folder):
    config = load_config(tmp_path, {name: str(tmp_path / name) for name in variables})
    assert config.files == (("user", tmp_path / variables[0] / folder / "ods/config.toml", False),)
    assert (config.project_dir, config.get("state.db"), config.dbt_setting("target")) == (None,) * 3


def test_tables_and_values_replace_each_other(load):
    config = load(
        project="[policy.rules]\na = { x = 1, y = 2 }\nb = 3\nc = { x = 4 }",
        local="[policy.rules]\na = 5\nb = { x = 6 }\nc = { y = 7 }",
    )
    assert {s.path[2:]: (s.value, [o.value for o in s.overridden]) for s in config.under()} == {
        ("a",): (5, [1, 2]),
        ("b", "x"): (6, [3]),
        ("c", "x"): (4, []),
        ("c", "y"): (7, []),
    }


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("120", 120),
        ("true", True),
        ('"1.0"', "1.0"),
        ("[1, 2]", [1, 2]),
        ("two words", "two words"),
        ("2024#blue", "2024#blue"),
        ("1\nversion = 2", "1\nversion = 2"),
        ('{ secret = "env:A" }', SecretRef("A")),
    ],
)
def test_variables_are_toml_when_they_can_be(load, text, value):
    assert values(load(env={"ODS__POLICY__RULES__A": text})) == {"policy.rules.a": value}


def test_variables_match_existing_keys_in_any_case(load):
    config = load(
        project="providers.MyDbt = { kind = 'dbt', settings.target = 'dev' }",
        env={"ODS__PROVIDERS__MYDBT__SETTINGS__TARGET": "prod"},
    )
    assert config.dbt_setting("target").value == "prod"
    assert config.dbt_setting("program") is None


def test_every_key_reads_the_same_as_windows_saves_it(load):
    clean = values(load(project=EVERY_KEY))
    assert clean["project.name"] == "café"
    assert values(load(project="\ufeff" + EVERY_KEY.replace("\n", "\r\n"))) == clean


def test_a_secret_is_read_only_when_asked_for(load):
    env = {"KEY": "hunter2", "ODS__STATE__DB__SECRET": "env:KEY"}
    config = load(env=env)
    assert "hunter2" not in repr(config)
    assert config.get("state.db").value.resolve(env) == "hunter2"


def test_under_matches_whole_segments(load):
    config = load(project='policy.rules = { a = 1, ab = 2, "a.b" = 3 }')
    assert [s.value for s in config.under("policy.rules.a")] == [1]
    assert [s.value for s in config.under('policy.rules."a.b"')] == [3]
