"""Keeps vars, secrets and data out of everything that ODS prints, stores or sends.

`KnownValues` collects the values to hide, from a run's vars and environment, and finds them in
text. `ProjectText` knows the words that are safe because the project's own files spell them out.
The rest of the engine uses them through two classes: `Redactor` for text, and `HiddenNames` for
the names of columns, which are stored and compared, and so need a stable stand-in.
"""

from ods_engine.redaction.column_names import HiddenNames
from ods_engine.redaction.known_values import HIDDEN
from ods_engine.redaction.local_paths import without_local_paths
from ods_engine.redaction.redactor import Redactor, without_colours

__all__ = ["HIDDEN", "HiddenNames", "Redactor", "without_colours", "without_local_paths"]
