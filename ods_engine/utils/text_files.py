"""Text, however it was saved."""

import codecs
import json


def decoded(content: bytes) -> str | None:
    """Unicode, or else what Excel saves on Windows; None if it is no text.

    A sample may end inside a character.
    """
    try:
        text = codecs.getincrementaldecoder(json.detect_encoding(content))().decode(content)
    except UnicodeError:
        text = content.decode("cp1252", errors="replace")
    text = text.lstrip("\ufeff").rstrip("\0\x1a")
    return None if "\0" in text else text
