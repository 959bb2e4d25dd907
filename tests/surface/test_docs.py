"""The docs name all of the public surface, and nothing that isn't there."""

import re

import pytest

import ods_engine
from ods_engine.features.ci.rules import Rule
from ods_engine.utils.errors import ErrorCode
from tests.support.environment import REPO_ROOT
from tests.surface import describing


def read_pages(*patterns):
    paths = sorted(path for pattern in patterns for path in REPO_ROOT.glob(pattern))
    return {path.relative_to(REPO_ROOT).as_posix(): path.read_text() for path in paths}


USER_PAGES = read_pages("README.md", "docs/**/*.md", "examples/*/*.md")
PAGES = USER_PAGES | read_pages(
    "CHANGELOG.md", "CONTRIBUTING.md", "benchmarks/README.md", "tests/*/README.md"
)
#: A name counts as documented only where users would look for it.
ALL_TEXT = "\n".join(USER_PAGES.values())
COMMANDS = describing.commands()
CODE = re.compile(r"ODS-[A-Z]\d{4}")
BLOCK = re.compile(r"```.*?```", re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--?[a-z][\w-]*")


def snippets(text):
    """The lines of code blocks, and the code in prose."""
    blocks = (block.replace("\\\n", " ") for block in BLOCK.findall(text))
    inline = re.findall(r"`([^`]+)`", BLOCK.sub("", text).replace("\n", " "))
    return [*(line for block in blocks for line in block.splitlines()), *inline]


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", path.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_lists_exactly_the_commands():
    table = PAGES["docs/reference/cli.md"].partition("## Commands")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", table))
    spans = re.findall(r"`([^`]+)`", first_cells)
    listed = {f"ods {re.split(r' [^a-z]', span)[0]}" for span in spans}
    assert listed == {path for path, each in COMMANDS.items() if not hasattr(each, "commands")}


def test_every_flag_is_in_the_docs():
    named = set(FLAG.findall(ALL_TEXT))
    unnamed = {
        f"{path} {name}"
        for path, command in COMMANDS.items()
        for name in describing.flags(command)
        if name.startswith("--") and name not in named
    }
    assert not unnamed


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_on_a_page_exist_and_take_those_flags(page):
    everywhere = {*describing.flags(COMMANDS["ods"]), "-h", "-vv", "-vvv"}
    for snippet in snippets(PAGES[page]):
        for words in re.findall(r"(?:^|\$ |&& |\$\()ods ((?:(?! -- | #|[|;&>)]).)*)", snippet):
            path = "ods"
            for word in words.split():
                if hasattr(COMMANDS[path], "commands") and re.fullmatch(r"[a-z][a-z-]*", word):
                    path = f"{path} {word}"
                    assert path in COMMANDS, snippet
            used = set(FLAG.findall(re.sub(r"'[^']*'|\"[^\"]*\"", "", words)))
            assert used <= {*describing.flags(COMMANDS[path]), *everywhere}, snippet


def test_the_table_of_errors_has_exactly_the_engines():
    table = PAGES["docs/reference/cli.md"].partition("## Error codes")[2].partition("\n## ")[0]
    assert re.findall(rf"(?m)^\| `({CODE.pattern})` \|", table) == sorted(ErrorCode)


def test_the_docs_have_exactly_the_codes_of_the_source():
    folders = ("ods_engine", "cli", "integrations")
    files = (path for folder in folders for path in (REPO_ROOT / folder).rglob("*.py"))
    in_source = {code for path in files for code in CODE.findall(path.read_text())}
    # The table of the doctor's checks leaves the prefix out.
    short = re.findall(r"`([A-Z]\d{4})`", PAGES["docs/reference/doctor.md"])
    in_docs = {*CODE.findall(ALL_TEXT), *(f"ODS-{code}" for code in short)}
    assert in_docs == in_source | {rule.code for rule in Rule}


def test_every_reason_is_in_the_docs():
    pages = PAGES["docs/reference/reasons.md"] + PAGES["docs/concepts/guarantee.md"]
    assert not set(ods_engine.ReasonCode) - set(snippets(pages))


def test_every_setting_is_in_the_docs():
    words = set(re.findall(r"\w+", " ".join(snippets(ALL_TEXT))))
    sections = describing.configuration()
    assert not {f"{path}.{key}" for path, keys in sections.items() for key in keys - words}


def test_the_python_page_lists_every_public_name_and_method():
    words = set(re.findall(r"\w+", " ".join(snippets(PAGES["docs/reference/python.md"]))))
    owners = describing.python("ods_engine")
    public = {owner.rpartition(".")[2] for owner in owners if not owner.endswith("__init__")}
    assert public >= set(ods_engine.__all__)
    assert not public - words


@pytest.mark.parametrize("page", PAGES)
def test_the_links_on_a_page_lead_somewhere(page):
    here = REPO_ROOT / page
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = here.parent / file if file else here
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
