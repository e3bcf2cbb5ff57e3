"""Real signals, sent to programs that drive a robot."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import deepsym
from deepsym.runs import read_steps
from tests.support.worlds import Blocks

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

ROBOTS_SOURCE = '''
import ctypes, os, signal, threading, time
from tests.support.worlds import Blocks

def record_event(event):
    with open("events", "a") as file:
        print(event, file=file)

def block_in_native_code():
    """Locking a mutex twice never returns, and no signal interrupts it."""
    mutex = ctypes.create_string_buffer(128)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)

class Arm(Blocks):
    """Its second skill lasts until it is stopped."""

    simulated = False

    def __init__(self):
        super().__init__(size=3)
        self.is_deterministic = True
        self.skill_count = 0
        self.stopped = threading.Event()
        for features in self.object_features.values():
            features["top"] = "flat"

    def execute(self, skill, *objects):
        self.skill_count += 1
        if self.skill_count == 2:
            self.wait_for_stop()
        record_event("executed")
        super().execute(skill, *objects)

    def wait_for_stop(self):
        record_event("blocked")
        self.stopped.wait(60)

    def stop(self):
        print("stopping", flush=True)
        record_event("stopped")
        self.stopped.set()

    def close(self):
        record_event("closed")

class SignalledDuringStop(Arm):
    def stop(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.raise_signal(number)
        super().stop()

class SuppressingInterrupts(Arm):
    def wait_for_stop(self):
        try:
            super().wait_for_stop()
        except BaseException:
            pass

class BlockedInNativeCode(Arm):
    def wait_for_stop(self):
        record_event("blocked")
        block_in_native_code()

class BlockedInReset(Arm):
    def reset(self, seed):
        if hasattr(self, "stopped"):
            self.wait_for_stop()
        super().reset(seed)

class HangingAfterStop(Arm):
    def observe(self):
        if self.stopped.is_set():
            time.sleep(60)
        return super().observe()

class BlockedInTask(Arm):
    def task(self, seed, size):
        self.wait_for_stop()

    def reached(self, task):
        return False

def create_goal():
    robot = Arm()
    robot.put("b", "c")
    robot.put("a", "b")
    return robot.observe()
'''
PREAMBLE = """
import os, signal, threading, time
import deepsym
from domains.robot import signals
from arms import *
"""
COLLECT_TEMPLATE = "deepsym.collect({}(), 10, out='log.jsonl')\nrecord_event('continued')"


def read_events():
    return Path("events").read_text().split() if Path("events").exists() else []


def count_kept_interactions():
    return sum(map(bool, deepsym.read_log("log.jsonl.partial").actions))


@pytest.fixture
def start_blocked(tmp_path, monkeypatch):
    """Start Python code or a command, and return the process once its robot is blocked."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    Path("arms.py").write_text(ROBOTS_SOURCE)
    processes = []

    def restore_default_signals():
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    def start_process(program, **options):
        if isinstance(program, str):
            arguments = ["-c", PREAMBLE + textwrap.dedent(program)]
        else:
            arguments = ["-m", "deepsym", *program]
        process = subprocess.Popen(
            [sys.executable, *arguments], preexec_fn=restore_default_signals, **options
        )
        processes.append(process)
        deadline = time.monotonic() + 60
        while "blocked" not in read_events():
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def send_signal(process, number):
    """Return the exit status."""
    process.send_signal(number)
    return process.wait(30)


@pytest.mark.parametrize(
    ("robot", "number"),
    [
        ("Arm", signal.SIGHUP),
        ("SignalledDuringStop", signal.SIGTERM),
        ("SuppressingInterrupts", signal.SIGTERM),
    ],
)
def test_collect_stops_the_robot_keeps_the_log_and_ends_the_program(start_blocked, robot, number):
    assert send_signal(start_blocked(COLLECT_TEMPLATE.format(robot)), number) == -number
    assert read_events()[-1] == "stopped"
    assert count_kept_interactions() == 1


def test_run_keeps_its_log_and_ends_the_program_though_observe_hangs(start_blocked, blocks_model):
    blocks_model.save("model")
    process = start_blocked("""
        model = deepsym.load("model")
        deepsym.run(model, HangingAfterStop(), create_goal(), log="run.jsonl", monitor=False)
        record_event("continued")
    """)
    assert send_signal(process, signal.SIGTERM) == -signal.SIGTERM
    assert read_events() == ["executed", "blocked", "stopped"]
    assert len(read_steps("run.jsonl")) == 1


def test_evaluate_stops_a_robot_that_is_setting_up_a_task(start_blocked, blocks_model):
    blocks_model.save("model")
    process = start_blocked("deepsym.evaluate(deepsym.load('model'), BlockedInTask, monitor=False)")
    assert send_signal(process, signal.SIGHUP) == -signal.SIGHUP
    assert read_events() == ["blocked", "stopped", "closed"]


def test_check_robot_stops_a_robot_that_is_resetting(start_blocked):
    process = start_blocked("deepsym.check_robot(BlockedInReset())")
    assert send_signal(process, signal.SIGTERM) == -signal.SIGTERM
    assert read_events() == ["blocked", "stopped"]


def test_a_previous_handler_runs_after_the_stop_and_ignored_signals_stay_ignored(
    start_blocked,
):
    process = start_blocked("""
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: record_event("handled"))
        try:
            deepsym.collect(Arm(), 10)
        except KeyboardInterrupt:
            record_event("interrupted")
    """)
    process.send_signal(signal.SIGHUP)
    time.sleep(0.3)
    assert "stopped" not in read_events()
    assert send_signal(process, signal.SIGTERM) == 0
    assert read_events()[-3:] == ["stopped", "handled", "interrupted"]


def test_a_call_blocked_in_native_code_cannot_prevent_the_stop_or_the_exit(start_blocked):
    process = start_blocked(
        "signals.EXIT_TIMEOUT_SECONDS = 1\n" + COLLECT_TEMPLATE.format("BlockedInNativeCode")
    )
    time.sleep(0.2)
    assert send_signal(process, signal.SIGTERM) == 128 + signal.SIGTERM
    assert read_events()[-1] == "stopped"
    assert count_kept_interactions() == 1


def test_a_robot_in_another_thread_is_stopped_and_starts_no_further_skill(start_blocked):
    process = start_blocked("""
        thread = threading.Thread(target=lambda: deepsym.collect(Arm(), 10, out="log.jsonl"))
        with signals.interrupt_on_signals():
            thread.start()
            thread.join()
    """)
    assert send_signal(process, signal.SIGTERM) == -signal.SIGTERM
    assert read_events() == ["executed", "blocked", "stopped", "executed", "stopped"]
    assert count_kept_interactions() == 1


def test_terminating_a_forked_child_does_not_stop_the_parent(start_blocked):
    process = start_blocked("""
        class Forking(Arm):
            def wait_for_stop(self):
                child = os.fork()
                if not child:
                    signal.raise_signal(signal.SIGTERM)
                    os._exit(0)
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
                record_event("blocked")
                time.sleep(0.3)

        deepsym.collect(Forking(), 10)
    """)
    assert process.wait(30) == 0
    assert "stopped" not in read_events()


def test_the_command_stops_and_closes_the_robot_after_its_terminal_closed(start_blocked):
    controller, terminal = os.openpty()
    arguments = ["collect", "--robot", "arms:Arm", "--yes", "-o", "log.jsonl"]
    process = start_blocked(arguments, stdout=terminal, stderr=terminal)
    os.close(terminal)
    os.close(controller)
    assert send_signal(process, signal.SIGHUP) == 130
    assert read_events()[-2:] == ["stopped", "closed"]
    assert count_kept_interactions() == 1


def test_the_handlers_are_restored():
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    expected = [signal.getsignal(number) for number in numbers]
    active_handlers = []
    deepsym.collect(
        Blocks(), 2, progress=lambda *_: active_handlers.append(signal.getsignal(signal.SIGTERM))
    )
    assert active_handlers[-1] != expected[1]
    assert [signal.getsignal(number) for number in numbers] == expected
    assert signal.set_wakeup_fd(-1) == -1
