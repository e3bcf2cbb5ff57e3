"""Running libfranka's blocking and priority-changing calls outside the caller's thread."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

Result = TypeVar("Result")


class WorkerThread:
    """Runs functions in order on one daemon thread, so that a hung call cannot block the exit."""

    def __init__(self, name: str) -> None:
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = (
            queue.SimpleQueue()
        )
        threading.Thread(target=self._run_jobs, name=name, daemon=True).start()

    def submit(self, function: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put((future, function))
        return future

    def call(self, function: Callable[[], Result]) -> Result:
        """Return the result of `function`.

        Even after a KeyboardInterrupt, `function` has ended or will never start.
        """
        future: Future[Result] = Future()
        try:
            self._jobs.put((future, function))
            return future.result()
        finally:
            if not future.cancel():
                wait([future])

    def close(self) -> None:
        """End the thread once the submitted functions have returned."""
        self._jobs.put(None)

    def _run_jobs(self) -> None:
        while self._run_next_job():
            pass

    def _run_next_job(self) -> bool:
        """Run one job, or return False after `close`.

        Returning releases the job's references, which may keep a connection open.
        """
        job = self._jobs.get()
        if job is None:
            return False
        future, function = job
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
        return True
