"""The files that a user keeps in a project."""


def sources(root):
    folders = (root / name for name in ("models", "macros", "seeds", "snapshots", "tests"))
    paths = [root / "dbt_project.yml", *(p for f in folders for p in f.rglob("*") if p.is_file())]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def changed(before, root):
    now = sources(root)
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
