"""Column lineage of a whole project, and the questions that it answers."""

from ods_engine.lineage.service import Lineage

__all__ = ["Lineage"]
