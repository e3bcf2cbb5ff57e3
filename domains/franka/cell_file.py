"""Reading a cell file. Decoding is strict, so that a misspelled limit never takes its default."""

import tomllib
from pathlib import Path

from affordance.data.toml_decoder import decode_toml
from domains.franka.settings import Settings
from planner.core.errors import DeepsymError

MAX_FILE_BYTES = 1_000_000


def read_settings(path: Path) -> Settings:
    """Read and validate the TOML file at `path`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DeepsymError(f"a cell file holds at most {MAX_FILE_BYTES:,} bytes")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return decode_toml(table, Settings, allow_shorthand=False)
    except OSError as error:
        raise DeepsymError(f"cannot read the cell file {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise DeepsymError(f"{path} is not TOML in UTF-8: {error}") from error
    except DeepsymError as error:
        raise DeepsymError(f"{path}: {error}") from error
