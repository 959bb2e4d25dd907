"""Runs probes on the Snowflake warehouse that a profile names in `metadata_warehouse`.

Probes never share a session with a build: the worker gives them a thread of their own, and the
plain command line a process. So nothing has to be switched back.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ods_engine.dbt.profiles import output_of, profile_in
from ods_engine.warehouses.probes import Answer, Connection, ProbeFailure

_WHERE_IS_THE_PROFILE = """
    {{ tojson([[invocation_args_dict.get("profiles_dir") | string,
        target.profile_name, target.name]]) }}"""
#: The profile's value can be Jinja, such as a call to `env_var`, so dbt renders it.
_USE = r"""
    {%- set metadata_warehouse %}VALUE{% endset -%}
    {%- set escaped = metadata_warehouse | trim | replace("\\", "\\\\") | replace("'", "''") -%}
    {%- if escaped -%}
      {%- do adapter.execute("use warehouse identifier('" ~ escaped ~ "')") -%}
    {%- endif -%}"""


class OnMetadataWarehouse:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.is_cheap = connection.is_cheap

    def ask(self, probes: Sequence[str]) -> list[Answer]:
        # Before each probe, since dbt can close and reopen the session between any two.
        return self._connection.ask([self._switch + probe for probe in probes])

    @cached_property
    def _switch(self) -> str:
        """dbt drops keys that it doesn't know from `target`, so the file has to be read."""
        [answer] = self._connection.ask([_WHERE_IS_THE_PROFILE])
        if isinstance(answer, ProbeFailure):
            return ""
        folder, profile, target = map(str, answer[0])
        output = output_of(profile_in(Path(folder, "profiles.yml"), profile), target)
        value = output.get("metadata_warehouse")
        return _USE.replace("VALUE", str(value)) if value else ""
