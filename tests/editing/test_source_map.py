"""Source maps, against what Jinja really renders."""

import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ods_engine.project.jinja_tags import refs_in, tags_in
from ods_engine.project.source_map import Template, source_map

JINJA = jinja2.Environment()
PLACE = "@"
LEAVES = st.sampled_from(
    [
        *(f" {PLACE} ", f"{PLACE},\r\n", f"\n({PLACE})", ", ", "\n"),
        *("{{ 'a, b' }}", "{{- '}}' ~ {'k': {'j': 1}}['k']['j'] -}}", "{{ '' }}", "{# {{ #}"),
        *("{% set x = '%}' %}", "{% set y %} hidden {% endset %}", "{% raw %}{{ r }}{% endraw %}"),
    ]
)
BLOCKS = (
    "{%% if true %%}%s{%% else %%}%s{%% endif %%}",
    "{%%- if false -%%}%s{%% elif true %%}%s{%%- endif %%}",
    "{%% for n in [1, 2] %%}%s{%% if not loop.last %%}%s{%% endif %%}{%% endfor %%}",
    "{%% for n in [] %%}%s{%% else %%}%s{%% endfor -%%}",
)
TEMPLATES = st.recursive(
    st.lists(LEAVES, max_size=4).map("".join),
    lambda inner: st.builds(
        lambda b, *parts: parts[0] + b % parts[1:], st.sampled_from(BLOCKS), inner, inner, inner
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEMPLATES)
def test_each_rendered_name_maps_back_to_where_it_is_written(text):
    for number in range(text.count(PLACE)):
        text = text.replace(PLACE, f"name{number}_", 1)
    sql = JINJA.from_string(text).render()
    found = source_map(Template(text), sql)
    assert "".join(found.sql.split()) == "".join(sql.split())
    start = -1
    while (start := found.sql.find("name", start + 1)) >= 0:
        span = start, found.sql.index("_", start) + 1
        assert text[slice(*found.source(span))] == found.sql[slice(*span)]


def test_an_edit_of_plain_text_is_rendered_without_jinja():
    text = "select {% for n in [1, 2] %}a * {{ n }}, {% endfor %}b from {{ t }}"
    found = source_map(Template(text), "select a * 1, a * 2, b from orders")
    edited = found.with_template(Template(text.replace("a *", "amount +")))
    assert (
        edited.sql.split()
        == "select amount + 1 , amount + 2 , b from orders".replace(" ,", ",").split()
    )
    assert found.with_template(Template(text.replace("[1, 2]", "[3]"))) is None
    assert source_map(Template(text), "select nothing like it") is None


@pytest.mark.parametrize("piece", ["{{ ", "{% if x %}", "{# ", "{{ '", "{{ a }} b "])
def test_a_long_unfinished_template_is_read(piece):
    text = f"{piece}\n" * 3000
    assert len(tags_in(text)) >= 1500
    assert source_map(Template(f"{text} end"), "b " * 3000) is None


def test_refs_are_found_only_where_jinja_runs():
    text = "ref('a') {# {{ ref('b') }} #} {{ ref( 'p', \"c\", v=2) }}"
    text += "{{ x(source('s','d')) }} {{ ref(e) }}"
    found = [(each.owner, text[slice(*each.name_span)], each.version) for each in refs_in(text)]
    assert found == [("p", "c", "2"), ("s", "d", None)]
