"""Writes a result as JSON text."""

import json
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel


def json_text(result: "BaseModel", exclude: set[str] | None = None) -> str:
    """The result as indented ASCII JSON, as from `json.dumps(indent=2)`, which is far slower."""
    try:
        text = result.model_dump_json(indent=2, exclude=exclude)
    except ValueError:  # Half of a surrogate pair, as in a file name that isn't UTF-8.
        return json.dumps(result.model_dump(mode="json", exclude=exclude), indent=2)
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub(r"[^\x00-\x7e]+", lambda run: json.dumps(run[0])[1:-1], text)
