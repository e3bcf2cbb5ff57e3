"""Learn symbols and rules from a robot's log, then plan and act with them.

`__init__.pyi` lists the public names. Each is imported on first use, so that a program pays only
for what it calls.
"""

import ast
import importlib
from pathlib import Path

from deepsym.import_conflicts import find_import_conflict

if _shadow := find_import_conflict():
    raise ImportError(_shadow)

_HOMES = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("deepsym")
    if name not in _HOMES:
        raise AttributeError(
            f"module 'deepsym' has no attribute {name!r}. It has: {', '.join(__all__)}"
        )
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
