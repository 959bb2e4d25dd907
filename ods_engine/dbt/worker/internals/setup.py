"""dbt before its parse, and all that the parse would read."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from typing import Any

from dbt import version
from dbt.context.base import generate_base_context
from dbt.flags import get_flags
from dbt.parser import manifest as parser
from dbt.plugins import get_plugin_manager
from dbt.utils import args_to_dict

from ..files import ProjectFiles, file_digest
from ..protocol import BeforeParse
from .probes import ProbeRunner

_SELECTION_FLAGS = (
    *("WHICH", "SELECT", "EXCLUDE", "SELECTOR", "INDIRECT_SELECTION"),
    *("RESOURCE_TYPES", "EXCLUDE_RESOURCE_TYPES"),
)


class UnparsedProject(ProbeRunner):
    """dbt with its profile and dbt_project.yml loaded, and no macro or node yet."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._config = config
        self._packages = config.load_dependencies()
        self._files: ProjectFiles | None = None
        #: The files that dbt has read already, such as dbt_project.yml.
        self.settings = ProjectFiles({each.project_root: () for each in self._packages.values()})

    def describe(self) -> BeforeParse:
        """Digests what the parse and the selection would read, where a digest can cover that."""
        config, flags = self._config, get_flags()
        with suppress(Exception):
            self._probe_context = {
                **generate_base_context(config.cli_vars),
                "adapter": self._adapter,
                "target": config.to_target_dict(),
                "invocation_args_dict": args_to_dict(config.args),
            }
            # A warning that is an error can come with the date, as a model's deprecation does.
            warnings = flags.WARN_ERROR_OPTIONS
            is_strict = flags.WARN_ERROR or any(
                getattr(warnings, name, None) for name in ("error", "include")
            )
            has_plugins = get_plugin_manager(config.project_name).hooks
            if flags.PARTIAL_PARSE and not (is_strict or has_plugins or flags.STATE):
                self._files = ProjectFiles(
                    {each.project_root: _searched(each) for each in self._packages.values()}
                )
                selection = [getattr(flags, name, None) for name in _SELECTION_FLAGS]
                return BeforeParse(
                    inputs=self._inputs(self._files),
                    selection=_digest(selection, config.manifest_selectors),
                    invocation_id=self._probe_context["invocation_id"],
                )
        return BeforeParse()

    def describe_parse(self, manifest: Any) -> tuple[str | None, list[str]]:
        """Returns the digest of what the parse read, and the names of its env vars."""
        with suppress(Exception):
            places = (file_id.partition("://") for file_id in manifest.files)
            paths = (f"{self._packages[name].project_root}/{path}" for name, _, path in places)
            if self._files and self._files.cover(paths) and self._files.are_untouched():
                return self._inputs(self._files), sorted(manifest.env_vars)
        return None, []

    def _inputs(self, files: ProjectFiles) -> str:
        config = self._config
        saved = getattr(get_flags(), "PARTIAL_PARSE_FILE_PATH", None)
        return _digest(
            version.__version__,
            files.digest,
            # With the same saved parse, dbt too would leave volatile Jinja in configs as it was.
            file_digest(saved or f"{config.project_target_path}/{parser.PARTIAL_PARSE_FILE_NAME}"),
            config.cli_vars,
            config.to_target_dict(),
            [config.args.profile, config.args.target],
            sorted((name, each.project_env_vars) for name, each in self._packages.items()),
        )


def _searched(package: Any) -> list[str]:
    members = (getattr(package, name) for name in dir(package) if name.endswith("_paths"))
    return [folder for member in members if isinstance(member, list) for folder in member]


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode(errors="backslashreplace")).hexdigest()
