"""Detection of a user's own module that has the name of one of our packages."""

from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("affordance", "domains", "planner")


def find_import_conflict(directory: Path | None = None) -> str | None:
    """Return a message if a module hides one of ours, among those in `directory` or else those
    importable now.
    """
    package_root = Path(__file__).resolve().parent.parent
    for name in PACKAGES:
        spec = PathFinder.find_spec(name, [str(directory)]) if directory else find_spec(name)
        # A directory without __init__.py, such as one of PDDL domains, has no origin and hides
        # nothing.
        if spec and spec.origin and Path(spec.origin).resolve().parent != package_root / name:
            conflicting_path = (
                Path(spec.origin).parent if spec.submodule_search_locations else spec.origin
            )
            return (
                f"{conflicting_path} hides deepsym's own package {name!r}. Rename it, for example "
                f"to my_{Path(conflicting_path).name}"
            )
    return None
