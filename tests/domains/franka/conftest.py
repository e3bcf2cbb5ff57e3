import fcntl
import json
import subprocess
import sys
import tempfile
import threading
import types
from functools import partial
from multiprocessing import Pipe
from pathlib import Path

import numpy as np
import pytest

from domains.robot.registry import open_robot

BLOCK_SIZE = 0.04
BLOCK_POSITIONS = {"a": (0.45, -0.08, BLOCK_SIZE / 2), "b": (0.45, 0.08, BLOCK_SIZE / 2)}
FAST_LIMITS = {"speed": 1.0, "acceleration": 5.0, "turn_speed": 2.0}
RESPONSE_TIMEOUT_SECONDS = 120


class SimulatorProxy:
    """Calls the methods of `franky_simulator.Simulation` in its process."""

    def __init__(self, connection):
        self._connection = connection
        self._lock = threading.Lock()

    def __getattr__(self, name):
        return partial(self._call_method, name)

    def _call_method(self, name, *arguments):
        with self._lock:
            self._connection.send((name, arguments))
            assert self._connection.poll(RESPONSE_TIMEOUT_SECONDS), "the simulator timed out"
            return self._connection.recv()


class NoisyPerception:
    """The user's perception. `overrides` replaces an object's features, or hides it with None."""

    def __init__(self, get_block_poses):
        self.get_block_poses = get_block_poses
        self.overrides = {}
        self.rng = np.random.default_rng(0)

    def perceive(self):
        scene = {}
        for name, pose in self.get_block_poses().items():
            x, y, z = self.rng.normal(pose[:3], 0.0005).tolist()
            override = self.overrides.get(name, {})
            if override is not None:
                features = {"x": x, "y": y, "z": z, "width": BLOCK_SIZE, "height": BLOCK_SIZE}
                scene[name] = features | override
        return scene


@pytest.fixture(scope="session")
def simulator_process():
    pytest.importorskip("franky")
    parent_connection, child_connection = Pipe()
    descriptor = child_connection.fileno()
    command = [sys.executable, Path(__file__).with_name("franky_simulator.py"), str(descriptor)]
    with subprocess.Popen(command, pass_fds=[descriptor]) as process:
        child_connection.close()
        yield SimulatorProxy(parent_connection)
        process.kill()


@pytest.fixture
def simulator(simulator_process):
    """The simulator in its initial state, with its server running.

    libfranka's ports are fixed, so a file lock serializes the tests across all workers and all
    copies of the suite. If another program holds the ports, this fails before a driver connects.
    """
    with Path(tempfile.gettempdir(), "deepsym-franky-sim.lock").open("a") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        simulator_process.start_server(BLOCK_POSITIONS)
        yield simulator_process
        simulator_process.stop_server()


@pytest.fixture
def perception(monkeypatch):
    """A `NoisyPerception`, importable as `cell_perception:perceive`."""
    perception = NoisyPerception(lambda: BLOCK_POSITIONS)
    module = types.ModuleType("cell_perception")
    module.perceive = lambda: perception.perceive()
    monkeypatch.setitem(sys.modules, "cell_perception", module)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return perception


@pytest.fixture
def write_cell_file(tmp_path, perception):
    def write_file(limits=FAST_LIMITS, **overrides):
        keys = {"address": "127.0.0.1", "realtime": False, "perception": "cell_perception:perceive"}
        keys |= overrides
        keys |= {"table.x": [0.36, 0.6], "table.y": [-0.25, 0.25]}
        keys |= {f"limits.{key}": value for key, value in limits.items()}
        path = tmp_path / "cell.toml"
        path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
        return path

    return write_file


@pytest.fixture
def connect_cell(simulator, perception, write_cell_file):
    """Opens cells on the simulator, and closes them before its server stops."""
    perception.get_block_poses = simulator.get_block_poses
    cells = []

    def open_tracked_cell(*arguments, **overrides):
        cells.append(open_robot(f"franka:{write_cell_file(*arguments, **overrides)}"))
        return cells[-1]

    yield open_tracked_cell
    for cell in cells:
        cell.close()
