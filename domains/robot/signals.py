"""Turning SIGINT, SIGTERM and SIGHUP into an orderly stop of every robot that is in use.

The Python handler raises KeyboardInterrupt in the main thread, which stops the robot and keeps the
log as it unwinds. A watchdog thread covers the cases in which it cannot: a blocking native call,
or a robot that another thread drives.
"""

import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
)
WATCHDOG_DELAY_SECONDS = 0.2
"""The time that the main thread has to stop the robots, before the watchdog does."""
EXIT_TIMEOUT_SECONDS = 5.0
"""The time that a process has to exit after a signal, excluding blocks in `defer_signals`."""
POLL_SECONDS = 0.05
_FORCED_EXIT_MESSAGE = (
    b"interrupted: a call has not returned since the signal, so the exit is forced\n"
)

stop_callbacks: list[Callable[[], object]] = []
"""One for each call that drives a robot, in any thread. The watchdog runs each in a new thread."""


class _SignalHandler:
    """The installed handlers, and the signals that they have received.

    Args:
        exit_status: If given, any signal ends the process, and a forced exit has this status.
            Otherwise only a signal whose previous handler was the default action does.
    """

    def __init__(self, exit_status: int | None = None) -> None:
        self.exit_status = exit_status
        self.received: list[int] = []
        self.has_raised = False
        self.exit_deadline = 0.0
        self.deferrals: list[tuple[threading.Thread, float]] = []
        """The thread and the deadline of each active block in `defer_signals`."""
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        # None is a handler that native code installed, which Python could not restore.
        self.previous_handlers = {
            number: handler
            for number, handler in handlers.items()
            if handler not in (signal.SIG_IGN, None)
        }
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        self._previous_wakeup_fd = signal.set_wakeup_fd(
            self._writer.fileno(), warn_on_full_buffer=False
        )
        self._uninstalled = threading.Event()
        threading.Thread(target=self._read_signals, name="deepsym-watchdog", daemon=True).start()

    def install(self) -> None:
        for number in self.previous_handlers:
            signal.signal(number, self._handle_signal)

    def restore_handlers(self) -> None:
        """Restore the previous handlers, except where the program has installed another since."""
        for number, handler in self.previous_handlers.items():
            if signal.getsignal(number) == self._handle_signal:
                signal.signal(number, handler)
        signal.set_wakeup_fd(self._previous_wakeup_fd)

    def uninstall(self) -> None:
        self.restore_handlers()
        self._uninstalled.set()
        self._writer.shutdown(socket.SHUT_WR)
        self._writer.close()

    def forward_signals(self) -> None:
        """Deliver each signal to its previous handler, without a second KeyboardInterrupt."""
        for number in dict.fromkeys(self.received):
            handler = self.previous_handlers[number]
            if handler is signal.default_int_handler and self.has_raised:
                continue
            for stream in (sys.stdout, sys.stderr):
                with suppress(AttributeError, OSError, ValueError):
                    stream.flush()
            signal.raise_signal(number)
            if handler is signal.SIG_DFL:
                # Process 1 of a container is immune to the default action.
                raise SystemExit(128 + number)

    def is_overdue(self) -> bool:
        deadlines = [deadline for _, deadline in list(self.deferrals)]
        return time.monotonic() > max([self.exit_deadline, *deadlines])

    def extend_exit_deadline(self) -> None:
        self.exit_deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS

    def _record_signal(self, number: int) -> None:
        if not self.received:
            self.extend_exit_deadline()
        self.received.append(number)
        discard_closed_output()

    def _handle_signal(self, number: int, frame: Any) -> None:
        self._record_signal(number)
        is_deferred = any(thread is threading.main_thread() for thread, _ in list(self.deferrals))
        # A closing terminal sends SIGHUP twice, and users press Ctrl-C twice: neither may abort
        # the cleanup.
        if (self.has_raised or is_deferred) and not self.is_overdue():
            return
        self.has_raised = True
        raise KeyboardInterrupt

    def _read_signals(self) -> None:
        """Read the wakeup socket, which receives signals even while the main thread is blocked."""
        is_stopping = False
        with self._reader:
            while data := self._reader.recv(1):
                if data[0] not in self.previous_handlers:
                    with suppress(OSError):
                        os.write(self._previous_wakeup_fd, data)
                elif signal.getsignal(data[0]) == self._handle_signal:
                    self._record_signal(data[0])
                    if not is_stopping:
                        is_stopping = True
                        threading.Thread(target=self._enforce_stop, daemon=True).start()

    def _enforce_stop(self) -> None:
        if self._uninstalled.wait(WATCHDOG_DELAY_SECONDS):
            return
        for callback in list(stop_callbacks):
            threading.Thread(target=callback, daemon=True).start()
        while not self._uninstalled.wait(POLL_SECONDS):
            exit_status = self._get_exit_status()
            if exit_status is not None and self.is_overdue():
                with suppress(OSError):
                    os.write(2, _FORCED_EXIT_MESSAGE)
                os._exit(exit_status)

    def _get_exit_status(self) -> int | None:
        """Return the status of a forced exit, or None if the program may continue."""
        statuses = (
            128 + number
            for number in self.received
            if self.previous_handlers[number] is signal.SIG_DFL
        )
        return self.exit_status or next(statuses, None)


_handler: _SignalHandler | None = None
"""Signal handlers belong to the process, so nested calls and all threads share one."""


def install_process_handlers(exit_status: int) -> None:
    """Handle the signals for the rest of a process that exits on KeyboardInterrupt.

    A forced exit has the status `exit_status`.
    """
    global _handler
    _handler = _SignalHandler(exit_status)
    _handler.install()


@contextmanager
def interrupt_on_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGINT, SIGTERM and SIGHUP, and forward the signal on exit.

    The forwarded signal reaches the handler that the program had installed, or ends the process if
    there was none. An ignored signal stays ignored. Only the outermost block in the main thread
    has an effect. After a signal it waits for the calls that drive a robot in other threads.
    """
    global _handler
    if _handler is not None or threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = _handler = _SignalHandler()
    try:
        handler.install()
        yield
    finally:
        try:
            while handler.received and stop_callbacks and not handler.is_overdue():
                time.sleep(POLL_SECONDS)
        finally:
            _handler = None
            handler.uninstall()
            handler.forward_signals()


@contextmanager
def defer_signals(timeout_seconds: float) -> Iterator[None]:
    """Keep signals and the forced exit from aborting the block, for up to `timeout_seconds`."""
    handler = _handler
    if handler is None:
        yield
        return
    deferral = (threading.current_thread(), time.monotonic() + timeout_seconds)
    handler.deferrals.append(deferral)
    try:
        if handler.received:
            discard_closed_output()
        yield
    finally:
        handler.extend_exit_deadline()
        handler.deferrals.remove(deferral)


@contextmanager
def interrupt_after(timeout_seconds: float) -> Iterator[None]:
    """Raise KeyboardInterrupt in a block that outlasts `timeout_seconds`.

    It has no effect outside the main thread, or without POSIX signals.
    """
    thread = threading.current_thread()
    is_supported = thread is threading.main_thread() and hasattr(signal, "pthread_kill")
    if not is_supported or signal.getsignal(signal.SIGALRM) is None:
        yield
        return
    timer = threading.Timer(timeout_seconds, signal.pthread_kill, (thread.ident, signal.SIGALRM))
    previous_handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        try:
            timer.start()
            yield
        finally:
            timer.cancel()
            timer.join()
    finally:
        signal.signal(signal.SIGALRM, previous_handler)


def is_handling_signals() -> bool:
    return _handler is not None


def raise_if_interrupted() -> None:
    """Raise KeyboardInterrupt if a signal has arrived.

    The first one may have been deferred, caught by the robot, or raised in another thread.
    """
    handler = _handler
    if handler is not None and handler.received:
        if threading.current_thread() is threading.main_thread():
            handler.has_raised = True
        raise KeyboardInterrupt


def discard_closed_output() -> None:
    """Redirect closed output to the null device, so that a `print` in `stop` cannot raise."""
    if not hasattr(select, "poll"):
        return
    poller = select.poll()
    for descriptor in (1, 2):
        poller.register(descriptor, select.POLLOUT)
    for descriptor, events in poller.poll(0):
        if events & (select.POLLERR | select.POLLHUP):
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), descriptor)


def _reset_in_child() -> None:
    """Keep a signal to a forked child, as from `multiprocessing`, from stopping the robot."""
    global _handler
    stop_callbacks.clear()
    if _handler is not None:
        _handler.restore_handlers()
        _handler = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)
