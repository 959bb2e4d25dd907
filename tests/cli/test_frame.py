import logging
import os
import subprocess
import sys
from pathlib import Path

import click
import pytest

from ods_cli import main
from ods_cli.frame import Command, Line, ManyValues, Output, Raw, Styled
from ods_engine.utils.errors import ErrorCode, OdsError
from ods_engine.version import __version__
from tests.support.commands import run
from tests.support.environment import ODS, skip_outside_ci


@pytest.fixture
def add_command(monkeypatch):
    """Make a function `ods probe`."""

    def add(function, **settings):
        command = click.command("probe", cls=Command, **settings)(function)
        monkeypatch.setitem(main.ods.commands, "probe", command)

    return add


@pytest.mark.parametrize(
    "line",
    [
        "--json config explain",
        "config --json explain",
        "config explain --json",
        "config explain -qojson",
        "-o plain config explain --output=json",
    ],
)
def test_global_flags_work_anywhere(ods, line):
    answer = ods(*line.split())
    assert (answer.status, answer.envelope["command"], answer.err) == (0, "config.explain", "")


def test_a_flag_is_literal_after_the_separator(ods):
    assert ods("config", "explain", "--", "--json").out.endswith("Nothing is set at --json.\n")


@pytest.mark.parametrize(
    ("line", "select", "text", "rest"),
    [
        ("-s a b -s c", ["a", "b", "c"], None, []),
        ("--select=a b --text x -vsc d", ["a", "b", "c", "d"], "x", []),
        ("-vs a b -- --json -s c", ["a", "b"], None, ["--json", "-s", "c"]),
        ("--text --output", [], "--output", []),
        ("--text -- -s a", ["a"], "--", []),
    ],
)
def test_many_values_and_passthrough(ods, add_command, line, select, text, rest):
    @click.option("-s", "--select", cls=ManyValues)
    @click.option("--text")
    def echo(**given):
        return Output(given)

    add_command(echo, passthrough="rest")
    result = ods("--json", "probe", *line.split()).envelope["result"]
    assert result == {"select": select, "text": text, "rest": rest}


@pytest.mark.parametrize(
    "line",
    [
        "",
        "nonsense --json",
        "version --json --nonsense",
        "version -V",
        "--json version -o plain",
        "-v version -q",
        "--log-level info version -v",
        "version --width 19",
        "state build orders",
        "state build -s --json",
        "state build --target=",
        "state snapshot --full-refresh",
        "state history --events",
        "state history orders --run 1",
        "state savings --since 01/02/2026",
        "completions tcsh",
    ],
)
def test_usage_errors_are_text_on_stderr(ods, line):
    answer = ods(*line.split())
    assert (answer.status, answer.out) == (2, "")
    assert answer.err.startswith("Usage: ods")


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("plan", "Did you mean 'ods state plan'?"),
        ("stat build", "Did you mean 'ods state'?"),
        ("state biuld", "Did you mean 'ods state build'?"),
        ("state serve", "Did you mean 'ods serve'?"),
        ("explain orders", "'ods state explain' or 'ods config explain'"),
        ("xyzzy", "No such command 'xyzzy'.\n"),
        ("state build --thread 4", "--threads"),
        ("state build --dry-run orders", "put -s first"),
    ],
)
def test_a_slip_or_a_habit_from_dbt_is_told_the_right_spelling(ods, line, says):
    answer = ods(*line.split())
    assert (answer.status, answer.out) == (2, "")
    assert says in answer.err


def test_version(ods):
    assert ods("-V").out == f"ods {__version__}\n"
    assert ods("version").out == f"ods: {__version__}\noutput schema: 1.0\n"
    assert ods("version", "--json").envelope == {
        "schema_version": {"major": 1, "minor": 0},
        "command": "version",
        "ods_version": __version__,
        "result": {"ods_version": __version__, "output_schema_version": {"major": 1, "minor": 0}},
        "diagnostics": [],
    }


@pytest.mark.parametrize(
    ("line", "status", "code"),
    [
        ("state plan --artifacts info-schema", 1, "ODS-E0201"),
        ("state reset", 2, "ODS-E0403"),
        ("version --profile nowhere", 4, "ODS-E0104"),
    ],
)
def test_the_mode_never_changes_the_status(ods, line, status, code):
    text, document = ods(*line.split()), ods(*line.split(), "--json")
    assert (text.status, text.out, document.status, document.err) == (status, "", status, "")
    assert text.err.startswith(f"error[{code}]: ")
    assert [d["code"] for d in document.envelope["diagnostics"]] == [code]


def test_a_result_with_an_error_and_a_warning(ods, add_command):
    error = OdsError(ErrorCode.RUN_FAILED, "it broke")
    add_command(lambda: Output({"a": 1}, [Line("half done")], ["careful"], error))
    assert ods("probe") == (1, "half done\nwarning: careful\n", "error[ODS-E0404]: it broke\n")
    envelope = ods("probe", "--json").envelope
    assert envelope["result"] == {"a": 1}
    assert envelope["diagnostics"] == [
        {"level": "error", "code": "ODS-E0404", "message": "it broke"},
        {"level": "warning", "code": "ODS-W0001", "message": "careful"},
    ]


def test_a_raw_document_keeps_stdout_to_itself(ods, add_command):
    add_command(lambda: Output({}, [Raw("word " * 9)], ["careful"]))
    answer = ods("probe", "-o", "human", "--width", "20")
    assert answer == (0, "word " * 9 + "\n", "warning: careful\n")


def test_an_internal_error_shows_its_details_only_when_asked(ods, add_command):
    add_command(lambda: {}["hunter2"])
    answer = ods("probe")
    assert answer.status == 1
    assert answer.err.startswith("error[ODS-E0002]: internal error: KeyError\n")
    assert "hunter2" not in answer.err
    assert ods("probe", "--json").envelope["diagnostics"][0]["code"] == "ODS-E0002"
    assert "Traceback" in ods("probe", "-vv").err


@pytest.mark.parametrize(
    ("flags", "env", "heard"),
    [
        ("", {}, "error warning"),
        ("", {"ODS__LOG__LEVEL": "info"}, "error warning info"),
        ("-q", {"ODS__LOG__LEVEL": "info"}, "error"),
        ("-v probe -v", {}, "error warning info debug"),
        ("-vvv", {}, "error warning info debug library"),
        ("-vv", {"ODS_LOG": "ERROR"}, "error"),
        ("--log-level off", {"ODS_LOG": "nonsense"}, ""),
    ],
)
def test_log_levels(ods, add_command, monkeypatch, flags, env, heard):
    def speak():
        for level in ("error", "warning", "info", "debug"):
            getattr(logging.getLogger("ods_engine.x"), level)(level)
        logging.getLogger("some_library").warning("library")

    add_command(speak)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    answer = ods(*flags.split(), *([] if "probe" in flags else ["probe"]))
    assert [line.split()[1] for line in answer.err.splitlines()] == heard.split()


def test_unknown_log_level(ods, monkeypatch):
    monkeypatch.setenv("ODS_LOG", "loud")
    answer = ods("version", "--json")
    assert (answer.status, answer.envelope["diagnostics"][0]["code"]) == (4, "ODS-E0004")


@pytest.mark.parametrize(
    ("terminal", "flags", "env", "coloured"),
    [
        (True, "", {}, True),
        (True, "", {"NO_COLOR": ""}, True),
        (True, "", {"NO_COLOR": "1"}, False),
        (True, "", {"TERM": "dumb"}, False),
        (True, "--color never", {}, False),
        (True, "-o plain --color always", {}, False),
        (False, "-o human", {}, False),
        (False, "-o human --color always", {"NO_COLOR": "1", "TERM": "dumb"}, True),
    ],
)
def test_colour(ods, add_command, monkeypatch, terminal, flags, env, coloured):
    add_command(lambda: Output({}, [Line(Styled("fine", "good"))]))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    for name, value in ({"TERM": "xterm"} | env).items():
        monkeypatch.setenv(name, value)
    assert ods("probe", *flags.split()).out == ("\x1b[32mfine\x1b[0m\n" if coloured else "fine\n")


def test_config_explain(ods, tmp_path, monkeypatch):
    file = tmp_path / "ods.toml"
    file.write_text(
        "output.width = 50\nstate.db = { secret = 'env:URL' }\n"
        "policy.rules = { a = { b = inf }, day = 2026-01-02 }\n"
        "[profiles.ci]\noutput.format = 'json'\npolicy.rules.a = 1"
    )
    monkeypatch.setenv("URL", "hunter2")
    monkeypatch.setenv("ODS__OUTPUT__WIDTH", "60")
    text = ods("config", "explain").out
    assert f"state.db\tsecret(env:URL)\tproject file {file}\n" in text
    assert f"output.width = 60\n  overrides 50 from project file {file}\n" in text
    assert max(map(len, ods("config", "explain", "-o", "human").out.splitlines())) == 60

    result = ods("config", "explain", "policy", "--profile", "ci").envelope["result"]
    source = {"layer": "file", "kind": "project", "path": str(file)}
    assert result["profile"] == {"name": "ci", "selected_by": "--profile"}
    assert result["keys"] == [
        {
            "key": "policy.rules.a",
            "value": 1,
            "source": source | {"layer": "profile", "name": "ci"},
            "overridden": [{"key": "policy.rules.a.b", "value": "inf", "source": source}],
        },
        {"key": "policy.rules.day", "value": "2026-01-02", "source": source, "overridden": []},
    ]


@pytest.mark.parametrize(
    ("line", "status"),
    [("version", 0), ("--help", 0), ("completions zsh", 0), ("state reset --json", 2)],
)
def test_closed_pipes_leave_the_status_alone(tmp_path, line, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([ODS, *line.split()], stdout=writer, stderr=writer, cwd=tmp_path)
    os.close(writer)
    assert done.returncode == status


@pytest.mark.parametrize("line", ["version --json", "--help", "state reset --json"])
def test_a_full_disk(tmp_path, line):
    if not Path("/dev/full").exists():
        skip_outside_ci("this system has no /dev/full")
    done = run("sh", "-c", f"ods {line} > /dev/full", cwd=tmp_path, expect=1)
    assert "error[ODS-E0001]" in done.stderr
    assert "Exception" not in done.stderr


@pytest.mark.parametrize("line", ["version", "version --json", "--help", "state build --help"])
def test_quick_commands_import_no_heavy_library(tmp_path, line):
    done = run(sys.executable, "-X", "importtime", "-m", "ods_cli", *line.split(), cwd=tmp_path)
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"rich", "pydantic", "sqlalchemy", "sqlglot", "networkx", "yaml"}


def test_a_run_loads_no_graph_library(tmp_path):
    code = "import sys, ods_engine.runs.worker_driver, ods_engine.runs.run; print(*sys.modules)"
    assert "networkx" not in run(sys.executable, "-c", code, cwd=tmp_path).stdout.split()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell", "elvish"])
def test_completion_scripts_ignore_the_mode(ods, shell):
    script = ods("completions", shell).out
    assert f"{shell}_complete" in script
    assert ods("completions", shell, "--json").out == script


def test_bash_completes(tmp_path):
    script = """eval "$(ods completions bash)"
        COMP_WORDS=(ods state why-) COMP_CWORD=2; _ods_completion ods; echo "${COMPREPLY[@]}" """
    assert run("bash", "-c", script, cwd=tmp_path).stdout == "why-build why-skip\n"


def test_powershell_and_elvish_get_one_candidate_a_line(ods, monkeypatch):
    monkeypatch.setenv("_ODS_COMPLETE", "elvish_complete")
    monkeypatch.setenv("_ODS_WORDS", "ods\nstate\nbuild\n--dbt-output")
    assert ods().out == "stderr\ncapture\n"
