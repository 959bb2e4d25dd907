"""The check that a command's optional dependency is installed."""

from importlib.util import find_spec

from ods_engine import ErrorCode, OdsError


def require_extra(extra: str, need: str, *modules: str) -> None:
    """Raises unless these modules can be imported. `need` says who needs what."""
    if not all(map(find_spec, modules)):
        hint = f"pip install 'ods-engine[{extra}]'"
        raise OdsError(ErrorCode.MISSING_EXTRA, f"{need}, which isn't installed", hint)
