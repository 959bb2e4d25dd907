"""The last answer to `columns`, kept as text: giving it again needs no sqlglot and no pydantic."""

import json
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ods_engine.lineage.cache_folder import CacheFolder
from ods_engine.lineage.cache_inputs import CacheInputs
from ods_engine.sql.columns.model import ANALYSIS_VERSION
from ods_engine.utils.digests import keyed_digest
from ods_engine.version import __version__

_FILE_NAME = "ods-lineage-columns.json"
#: Raise it whenever the same inputs and analyses can give another report.
_REPORT_VERSION = 1


class CachedAnswer(NamedTuple):
    """The `ColumnsReport` of a whole project."""

    summary: dict[str, Any]
    #: Without the one about an edited file, which is looked for each time in `folders`.
    warnings: list[str]
    folders: list[str]
    #: The other fields, as a JSON object.
    body: str

    def of_model(self, name: str) -> "CachedAnswer | None":
        """Narrows the answer to one model.

        None unless that is the id or label of one model or snapshot, and of nothing else.
        """
        body = json.loads(self.body)
        named = [key for key, label in body["names"].items() if name in (key, label)]
        models = [model for model in body["models"] if [model["unique_id"]] == named]
        if not models:
            return None
        inputs = [each for column in models[0]["columns"] for each in column["inputs"]]
        shown = {*named, *(each["node"] for each in (*inputs, *models[0]["row_inputs"]))}
        names = {key: label for key, label in body["names"].items() if key in shown}
        part = {"models": models, "upstreams": [], "names": names}
        return self._replace(body=json.dumps(body | part, indent=2))

    def text(self, elapsed_ms: int, more_warnings: list[str]) -> str:
        """Gives the report as JSON, with this call's timing and warnings."""
        head = {
            "summary": self.summary | {"elapsed_ms": elapsed_ms},
            "warnings": self.warnings + more_warnings,
        }
        return json.dumps(head, indent=2).removesuffix("\n}") + "," + self.body.removeprefix("{")


class SavedColumns:
    """The file that holds the last `CachedAnswer`."""

    def __init__(self, folder: CacheFolder, inputs: CacheInputs, options: object) -> None:
        """`options` is all that shapes the report besides `inputs`."""
        self._folder = folder
        self._inputs = inputs
        versions = (__version__, _REPORT_VERSION, ANALYSIS_VERSION, _sqlglot_version())
        self._question = keyed_digest(folder.key, versions, options)

    def load(self) -> CachedAnswer | None:
        """Gives the saved answer, or None if its options or inputs have changed."""
        content = self._folder.read(_FILE_NAME)
        if content is None:
            return None
        line, _, body = content.partition(b",\n")
        head = json.loads(line)
        if head["question"] != self._question or not self._inputs.stand(head["inputs"]):
            return None
        return CachedAnswer(head["summary"], head["warnings"], head["folders"], body.decode())

    def save(self, answer: CachedAnswer) -> None:
        """Saves the answer, unless its inputs can't all be checked later."""
        if record := self._inputs.record():
            head = answer._asdict() | {"question": self._question, "inputs": record}
            body = head.pop("body")
            self._folder.write(_FILE_NAME, f"{json.dumps(head)},\n{body}".encode())


def _sqlglot_version() -> str:
    """From the file that states it, since sqlglot and importlib.metadata are slow to import."""
    spec = find_spec("sqlglot")
    with suppress(OSError):
        if spec and spec.origin:
            return Path(spec.origin).with_name("_version.py").read_text("utf-8")
    from importlib.metadata import version

    return version("sqlglot")
