"""What `ods lsp` answers, by offsets in texts. The server adds only the protocol."""

from ods_engine.features.editing.change import Change
from ods_engine.features.editing.unknown_names import Diagnostic
from ods_engine.features.editing.workspace import Place
from ods_engine.features.language.service import Answers, LanguageService

__all__ = ["Answers", "Change", "Diagnostic", "LanguageService", "Place"]
