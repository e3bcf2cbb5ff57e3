"""The base exception of all packages, and the import of optional dependencies."""

import importlib
from types import ModuleType


class DeepsymError(Exception):
    """An error that the user can correct. The message names the cause and the valid choices."""


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import the optional dependency `module_name`, which the packaging extra `extra` installs.

    Raises:
        DeepsymError: The import failed. The message gives the installation command.
    """
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise DeepsymError(
            f"this needs {module_name} ({error}). "
            f'In the deepsym checkout, run: pip install ".[{extra}]"'
        ) from error
