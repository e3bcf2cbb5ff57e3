import textwrap

import pytest

from affordance.io import read_log
from planner.core.errors import DeepsymError


@pytest.fixture
def write_file(tmp_path):
    """A function that writes dedented text or bytes under `tmp_path`, and returns the path."""

    def write_file(name, content):
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return write_file


@pytest.fixture
def read_description(write_file):
    """A function that writes a description and the CSV files that it names, and reads the log."""

    def read_description(description, **tables):
        for name, content in tables.items():
            write_file(f"{name}.csv", content)
        return read_log(write_file("log.toml", description))

    return read_description


@pytest.fixture
def capture_error():
    """A function that returns the message of the `DeepsymError` that a call must raise."""

    def capture_error(function, *args, **kwargs):
        with pytest.raises(DeepsymError) as exception_info:
            function(*args, **kwargs)
        return str(exception_info.value)

    return capture_error
