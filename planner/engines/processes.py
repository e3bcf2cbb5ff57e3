"""Runs an external planner in a temporary directory and its own process group."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

RESULT_FILE_NAME = "result"
"""The file that a planner writes in its working directory. The worker scripts repeat this name."""

MAX_TIMEOUT_SECONDS = 1e6
"""`poll` overflows at about twice this value."""


@dataclass(frozen=True)
class ProcessResult:
    """The result of a subprocess.

    Attributes:
        exit_code: None if the process was killed at the deadline.
        output: Its standard output and standard error, interleaved.
        files: The text of each file whose name starts with `RESULT_FILE_NAME`.
    """

    exit_code: int | None
    output: str
    files: Mapping[str, str]

    @property
    def error_summary(self) -> str:
        """The exit code and the end of the output, on one line."""
        last_lines = " ".join(self.output.strip().splitlines()[-3:])
        return f"exit code {self.exit_code}: {last_lines[-300:]}"


def build_worker_command(module_name: str) -> list[str]:
    """Return the command that runs the script `module_name` of this directory.

    The scripts import no module of this project, so they run from any working directory.
    """
    return [sys.executable, "-P", str(Path(__file__).with_name(f"{module_name}.py"))]


def run_process(command: Sequence[str], input_text: str, deadline: float) -> ProcessResult:
    """Run `command` with `input_text` on its standard input.

    Its process group is killed and its directory removed when it exits, on any exception, or at
    `deadline` on the monotonic clock.
    """
    with (
        tempfile.TemporaryDirectory(prefix="deepsym-") as directory,
        subprocess.Popen(
            command,
            cwd=directory,
            env={**os.environ, "TMPDIR": directory},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
    ):
        try:
            input_bytes = input_text.encode()
            timeout_seconds = min(max(deadline - time.monotonic(), 0), MAX_TIMEOUT_SECONDS)
            output, _ = process.communicate(input_bytes, timeout_seconds)
            exit_code = process.returncode
        except subprocess.TimeoutExpired as error:
            output, exit_code = error.output or b"", None
        finally:
            # macOS raises PermissionError for a group that contains only zombie processes.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        result_paths = Path(directory).glob(f"{RESULT_FILE_NAME}*")
        files = {path.name: path.read_text(encoding="utf-8") for path in result_paths}
    return ProcessResult(exit_code, output.decode(errors="replace"), files)
