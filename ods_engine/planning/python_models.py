"""Tells whether a Python model is a plain transformation of its refs and sources."""

import ast
import re

_PURE_MODULES = re.compile(
    r"(collections|dataclasses|datetime|decimal|enum|fractions|functools|itertools|json|math"
    r"|numpy|operator|pandas|polars|pyarrow|re|statistics|string|typing"
    r"|pyspark\.sql\.(functions|types|window)|snowflake\.snowpark\.(functions|types|window))"
    r"(?!\.(dataset|parquet|csv|fs|io))(\..*)?"
)
_OUTSIDE_NAMES = re.compile(
    r"(read|scan|write)(_.*)?|(load|save|genfrom)(txt)?|fromfile|memmap|to_(csv|parquet|sql|excel)"
    r"|open|input|eval|exec|compile|getattr|globals|__\w+__|sql|query|execute|session|sparkSession"
    r"|(utc)?now|today|current_\w+|sysdate|call_\w+|Excel\w+|HDFStore"
)
_OUTSIDE_TEXT = re.compile(r"\b(select|now|today|current_\w+|getenv|nextval)\b", re.IGNORECASE)


def outside_dependency(code: str) -> str | None:
    """Names something that the model uses and that can reach past its declared inputs."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return "code that ODS can't parse"
    sessions = {
        function.args.args[1].arg
        for function in tree.body
        if isinstance(function, ast.FunctionDef)
        and function.name == "model"
        and len(function.args.args) > 1
    }
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        names: list[str] = []
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if not _PURE_MODULES.fullmatch(prefix + alias.name):
                    return f"the module {(prefix + alias.name).partition('.')[0]}"
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.Name):
            if node.id in sessions:
                return "its session"
            names = [node.id]
        elif isinstance(node, ast.Attribute):
            names = [node.attr]
        is_text = isinstance(node, ast.Constant) and id(node) not in docstrings
        if is_text and _OUTSIDE_TEXT.search(str(getattr(node, "value", ""))):
            return "text that may be a query or read the clock"
        if outside := next(filter(_OUTSIDE_NAMES.fullmatch, names), None):
            return f"`{outside}`"
    return None
