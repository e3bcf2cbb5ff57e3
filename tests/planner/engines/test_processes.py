import time

from planner.engines.processes import RESULT_FILE_NAME, run_process


def test_a_result_written_before_the_deadline_is_kept():
    command = ["sh", "-c", f"cat > {RESULT_FILE_NAME}; sleep 60"]
    process = run_process(command, "partial plan", time.monotonic() + 0.5)
    assert (process.exit_code, process.files) == (None, {RESULT_FILE_NAME: "partial plan"})
