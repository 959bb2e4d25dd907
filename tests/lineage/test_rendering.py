"""The quick ways of writing a large report give what the general ones would."""

import json
import re

import pytest

from ods_cli.frame import JsonText, Output, Session, Styled, Tree, human
from ods_cli.frame.output import render
from ods_cli.lineage.views import columns_view
from ods_engine.results.lineage import ColumnEnd
from ods_engine.results.text import json_text

ODD = ["größe 名前 🙂", "a\x7f\x1b\u2028\n\t", '"result": null', "[bold]\\", "\udcff"]


@pytest.mark.parametrize("name", ODD, ids=ascii)
def test_json_is_as_the_standard_library_writes_it(name):
    result, session = ColumnEnd(node=name), Session()
    session.flags["json"] = True
    for given in (result, JsonText(json_text(result)), result.model_dump()):
        text = render(Output(given, warnings=[name]), session)
        assert json.loads(text)["result"] == {"node": name, "column": None}
        assert text == json.dumps(json.loads(text), indent=2) + "\n"


@pytest.mark.parametrize("color", [False, True])
@pytest.mark.parametrize("width", [24, 40, 100])
def test_trees_are_as_rich_draws_them(lineage, monkeypatch, width, color):
    view = [Tree(Styled(name, "bad"), [Tree(name * 2), Tree(None)]) for name in ODD]
    for model in (None, "app.trips"):
        view += columns_view(json.loads(lineage.columns_json(model)))
    quick = human.render_human(view, color=color, width=width)
    monkeypatch.setattr(human, "_short_tree", lambda *_: None)
    assert by_character(quick) == by_character(human.render_human(view, color=color, width=width))


def by_character(text):
    """Each with its style, however the runs of one style are split."""
    runs = re.findall(r"(?:\x1b\[([\d;]+)m)?([^\x1b]*)(?:\x1b\[0m)?", text)
    return [(style, character) for style, run in runs for character in run]
