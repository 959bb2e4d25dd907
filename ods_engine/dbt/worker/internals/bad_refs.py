"""Lets a parse go on past a `ref` or `source` that dbt refuses. Nothing may be built after that."""

from __future__ import annotations

from typing import Any, Callable

from dbt.parser import manifest as parser

_RESOLVERS = ("_process_refs", "_process_sources_for_node", "_process_sources_for_exposure")
#: The rest of the parse copes when one of these lacks a parent.
_KINDS = ("model", "snapshot", "exposure")


def note_bad_refs(errors: dict[str, str]) -> None:
    """Patches dbt's parser to put each node's first bad ref in `errors`, and go on."""

    def noting(resolve: Callable[..., None]) -> Callable[..., None]:
        def lenient(manifest: Any, project: str, node: Any, *args: Any, **kwargs: Any) -> None:
            if node.resource_type not in _KINDS:
                return resolve(manifest, project, node, *args, **kwargs)
            was_enabled = node.config.enabled
            try:
                resolve(manifest, project, node, *args, **kwargs)
            except Exception as error:
                errors.setdefault(node.unique_id, str(error))
                node.config.enabled = was_enabled

        return lenient

    for name in _RESOLVERS:
        if hasattr(parser, name):
            setattr(parser, name, noting(getattr(parser, name)))
