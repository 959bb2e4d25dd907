"""Opens a project for editing, as `ods agent` does."""

from contextlib import contextmanager

from ods_engine.features.editing.project_index import ProjectIndex
from ods_engine.features.editing.workspace import Workspace
from ods_engine.features.lineage.project_cache import ProjectCache


@contextmanager
def open_workspace(engine):
    with engine.session() as session:
        cache = ProjectCache(engine.editor(session).settings, None, {}, session)
        cache.update()
        assert cache.problem is None
        yield Workspace(ProjectIndex(cache))
