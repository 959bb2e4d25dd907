"""`ods agent`: edits the project, with a diff and a review before anything is written."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ods_cli.ci import views
from ods_cli.frame import (
    Group,
    Line,
    Output,
    Raw,
    Styled,
    Table,
    View,
    current_session,
    open_engine,
    options,
)
from ods_cli.frame.consent import can_ask, consents, no_consent
from ods_cli.frame.extras import require_extra
from ods_cli.frame.signals import on_stop_signals
from ods_cli.state.views.words import count
from ods_engine import ErrorCode, OdsError

if TYPE_CHECKING:
    from ods_agent.language_model import LanguageModel
    from ods_engine.features.editing import Edit, Editor
    from ods_engine.results.editing import EditReport

_project = options.combine(options.vars, options.recorded_state, options.dbt)
_editing = options.combine(
    click.option(
        "--dry-run", is_flag=True, help="Show the diff and its review, and write nothing."
    ),
    click.option("-y", "--yes", is_flag=True, help="Write the edit without being asked."),
    _project,
)
_models = click.argument("models", nargs=-1, metavar="[MODEL]...")


@click.group(cls=Group)
def agent() -> None:
    """Rename, repair, document and test. Each edit is reviewed, and written only on consent."""


@agent.command()
@click.argument("name", metavar="MODEL[.COLUMN]")
@click.argument("new")
@_editing
def rename(name: str, new: str, **given: Any) -> Output:
    """Rename a column or a model, through its readers, tests and YAML."""
    return _edit("rename", lambda editor: editor.rename(name, new), **given)


@agent.command()
@_editing
def fix(**given: Any) -> Output:
    """Repair what the last run, or a pending change to a source, broke."""

    def plan(editor: "Editor") -> "Edit":
        model = editor.settings.values.agent.model
        return editor.fix(_language_model(editor).repair if model else None)

    return _edit("repair", plan, **given)


@agent.command()
@_models
@_editing
def document(models: tuple[str, ...], **given: Any) -> Output:
    """Carry descriptions down to the columns that pass through unchanged."""
    return _edit("edit", lambda editor: editor.document(models), **given)


@agent.command()
@_models
@click.option("--infer", is_flag=True, help="Also add the tests that are guessed from names.")
@_editing
def test(models: tuple[str, ...], infer: bool, **given: Any) -> Output:
    """Add the key and relationship tests that `ods erd validate` proposes."""
    return _edit("edit", lambda editor: editor.test(models, infer), **given)


@agent.command()
@click.argument("question")
@_project
def ask(question: str, vars: str | None) -> Output:
    """Have the configured language model answer a question, with the read-only MCP tools."""
    engine = open_engine()
    with engine.session() as session:
        editor = engine.editor(session, vars=vars)
        if not (model := editor.settings.values.agent.model):
            raise OdsError(
                ErrorCode.CONFIG_INVALID,
                "`ods agent ask` needs a language model, and none is configured",
                'set `model` under [agent] in ods.toml, as in model = "openai:NAME"',
            )
        answer, tools = _language_model(editor).ask(
            question, engine.guide(vars=vars, session=session)
        )
    warnings = [] if tools else ["the model called no tool, so it hasn't seen your project"]
    return Output({"answer": answer, "model": model, "tools": tools}, [Raw(answer)], warnings)


def _language_model(editor: "Editor") -> "LanguageModel":
    require_extra("agent", "a language model needs pydantic-ai", "pydantic_ai", "mcp")
    from ods_agent.language_model import LanguageModel

    return LanguageModel(editor)


def _edit(
    noun: str, plan: Callable[["Editor"], "Edit"], dry_run: bool, yes: bool, vars: str | None
) -> Output:
    engine = open_engine()
    current_session().step("reading the project and reviewing the edit, without the warehouse")
    with engine.session() as session:
        edit = plan(engine.editor(session, vars=vars))
    report, error = edit.report, None
    view = list(_edit_view(report))
    if report.files and not dry_run and not (yes or can_ask()):
        error = no_consent(f"the {noun}")
    elif report.files and not dry_run:
        caveat = "" if report.complete else f", though the {noun} is incomplete"
        if consents(view, f"Write {count(len(report.files), 'file')}{caveat}?", yes):
            with on_stop_signals(lambda: None):
                report = edit.write()
        view = []
    if not report.complete and not error:
        hint = "what is listed above is still to be done"
        error = OdsError(ErrorCode.EDIT_INCOMPLETE, f"the {noun} is incomplete", hint)
    done = (
        f"Wrote {count(len(report.files), 'file')}." if report.written else "Nothing was written."
    )
    idle = "There is nothing to change." if report.complete and not report.files else done
    return Output(report, [*view, Line(Styled(idle, "strong"))], report.warnings, error)


def _edit_view(report: "EditReport") -> View:
    yield from (Raw(each.diff) for each in report.files)
    yield from map(Line, report.notes)
    if report.review:
        yield views.tables(report.review)[0]
        yield views.summary(report.review)
    rows = [(f"{each.file}:{each.line}", each.reason) for each in report.left]
    yield Table(["where", "what"], rows, "Left for you")
