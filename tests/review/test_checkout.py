"""The copy of the base, from real repositories."""

import os

import pytest

from ods_engine import OdsError
from ods_engine.features.ci.checkout import check_out
from tests.review.cases import commit, contents, git
from tests.support.projects import write_files


@pytest.fixture
def repository(tmp_path):
    """On the branch `change`. Both it and `main` have moved on since it forked."""
    root = tmp_path / "repository"
    files = {
        ".gitignore": "dbt_packages\n",
        ".gitattributes": "*.sql export-ignore\n",
        "dbt/dbt_project.yml": "{name: demo, macro-paths: [../macros]}",
        "macros/n.sql": "at the fork",
        "dbt/dbt_packages/odd_name/dbt_project.yml": "name: odd_name",
        "dbt/packages.yml": "packages: [{local: ../shared}, {package: a/hub, version: 1.0.0}]",
        "dbt/models/a.sql": "at the fork",
        "dbt/dbt_packages/hub/dbt_project.yml": "name: hub",
        "shared/dbt_project.yml": "name: shared",
        "shared/macros/m.sql": "at the fork",
        "common/b.sql": "at the fork",
        "unrelated/c.txt": "",
    }
    write_files(root, files)
    (root / "dbt/dbt_packages/shared").symlink_to(root / "shared")
    (root / "dbt/models/common").symlink_to("../../common")
    git(root, "init", "--quiet", "--initial-branch", "main")
    commit(root)
    git(root, "branch", "change")
    write_files(root, {"dbt/models/a.sql": "later on main"})
    commit(root)
    git(root, "switch", "--quiet", "change")
    write_files(
        root, dict.fromkeys(["dbt/models/a.sql", "shared/macros/m.sql", "common/b.sql"], "")
    )
    commit(root)
    return root


@pytest.fixture
def copy(tmp_path):
    (tmp_path / "copy").mkdir()
    return lambda project, ref: check_out(project, ref, tmp_path / "copy", os.environ)


def test_it_copies_the_merge_base_and_leaves_the_repository_alone(repository, copy):
    write_files(
        repository, {"dbt/models/staged.sql": "", ".git/hooks/post-index-change": "touch x"}
    )
    git(repository, "-c", "core.splitIndex=true", "add", "dbt")
    git(repository, "config", "core.splitIndex", "true")
    (repository / ".git/hooks/post-index-change").chmod(0o755)
    before = contents(repository)
    checkout = copy(repository / "dbt", "main")
    assert contents(repository) == before
    assert checkout.commit == git(repository, "rev-parse", "main~1")
    assert not checkout.had_other_packages
    old = checkout.project_dir
    shared = ("models/common/b.sql", "dbt_packages/shared/macros/m.sql", "../macros/n.sql")
    for name in ("models/a.sql", *shared):
        assert (old / name).read_text() == "at the fork"
    assert (old / "dbt_packages/hub/dbt_project.yml").is_file()
    assert not (old / "models/staged.sql").exists()
    assert not (old.parent / "unrelated").exists()


@pytest.mark.parametrize(
    ("requests", "changed"),
    [
        ("{package: a/hub, version: 2.0.0}", {"hub"}),
        ("{package: a/hub, version: 1.0.0}, {git: 'https://x/odd-name.git'}", {"odd_name"}),
        ("{package: a/hub, version: 1.0.0}, {git: 'https://x/other.git'}", {"hub", "odd_name"}),
        ("", set()),
    ],
)
def test_other_packages_are_noticed(repository, copy, requests, changed):
    write_files(repository, {"dbt/packages.yml": f"packages: [{requests}]"})
    checkout = copy(repository / "dbt", "main")
    assert (checkout.had_other_packages, checkout.changed_packages) == (True, changed)
    assert not (checkout.project_dir / "packages.yml").exists()


def test_the_base_gets_the_local_packages_that_it_asked_for(repository, copy):
    requests = "packages: [{local: ../unrelated}, {package: a/hub, version: 1.0.0}]"
    write_files(
        repository, {"dbt/packages.yml": requests, "unrelated/dbt_project.yml": "name: new"}
    )
    (repository / "dbt/dbt_packages/shared").unlink()
    (repository / "dbt/dbt_packages/new").symlink_to(repository / "unrelated")
    checkout = copy(repository / "dbt", "main")
    lent = checkout.project_dir / "dbt_packages"
    assert sorted(each.name for each in lent.iterdir()) == ["hub", "odd_name", "shared"]
    assert (lent / "shared/macros/m.sql").read_text() == "at the fork"
    assert not checkout.had_other_packages


@pytest.fixture
def submodule(repository):
    """It holds a local package, and has moved on since HEAD."""
    folder = repository / "vendor"
    write_files(folder, {"kit/dbt_project.yml": "name: kit", "kit/macros/k.sql": "as it was"})
    git(folder, "init", "--quiet")
    commit(folder)
    write_files(repository, {"dbt/packages.yml": "packages: [{local: ../vendor/kit}]"})
    commit(repository)
    write_files(folder, {"kit/macros/k.sql": "as it is"})
    commit(folder)
    return folder


def test_a_submodule_is_taken_as_it_was(repository, submodule, copy):
    before = contents(repository)
    checkout = copy(repository / "dbt", "HEAD")
    assert (checkout.project_dir / "dbt_packages/kit/macros/k.sql").read_text() == "as it was"
    assert (checkout.missing_submodules, contents(repository)) == ([], before)


def test_a_submodule_without_its_old_commit_is_named(repository, submodule, copy, tmp_path):
    whole = submodule.rename(tmp_path / "whole")
    git(repository, "clone", "--quiet", "--depth=1", whole.as_uri(), "vendor")
    checkout = copy(repository / "dbt", "HEAD")
    assert (checkout.project_dir / "dbt_packages/kit/macros/k.sql").read_text() == "as it is"
    assert checkout.missing_submodules == ["vendor"]


def test_a_project_at_the_root(repository, copy):
    write_files(repository, {"dbt_project.yml": "name: top"})
    commit(repository)
    assert (copy(repository, "HEAD").project_dir / "dbt_project.yml").read_text() == "name: top"


def refusal(copy, project, ref):
    with pytest.raises(OdsError) as caught:
        copy(project, ref)
    assert caught.value.code == "ODS-E0802"
    return str(caught.value)


@pytest.mark.parametrize("ref", ["nowhere", "--all", "--output=x", "-h", "main..change", "a\0b"])
def test_a_ref_that_is_no_commit(repository, copy, ref):
    assert "git knows no commit" in refusal(copy, repository / "dbt", ref)


def test_a_shallow_clone_is_explained(repository, copy, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth=1", repository.as_uri(), "one")
    assert "fetch-depth: 0" in refusal(copy, tmp_path / "one/dbt", "main")
    git(tmp_path, "clone", "--quiet", "--depth=1", "--no-single-branch", repository.as_uri(), "all")
    assert "did you mean `origin/main`?" in refusal(copy, tmp_path / "all/dbt", "main")
    assert "doesn't reach back" in refusal(copy, tmp_path / "all/dbt", "origin/main")


def test_no_repository_and_no_project(repository, copy, tmp_path):
    assert "no repository" in refusal(copy, tmp_path, "main")
    write_files(repository, {"new/dbt_project.yml": "name: new"})
    assert "no dbt_project.yml" in refusal(copy, repository / "new", "main")
