import math
import random

import pytest

import deepsym
from affordance.data.log import Episode, Log


def generate_episode(rng):
    """Return a tracker's log of three blocks. An inapplicable action changes nothing."""
    positions = {}

    def sample_free_position():
        while True:
            candidate = rng.uniform(0.36, 0.6), rng.uniform(-0.25, 0.25), 0.02
            if all(
                math.dist(candidate[:2], position[:2]) > 0.12 for position in positions.values()
            ):
                return candidate

    def is_clear(name):
        return not any(
            position[:2] == positions[name][:2] and position[2] > positions[name][2]
            for position in positions.values()
        )

    def observe_scene():
        return {
            name: {
                axis: rng.gauss(value, 0.0005) for axis, value in zip("xyz", position, strict=True)
            }
            | {"width": 0.04, "height": 0.04}
            for name, position in positions.items()
        }

    for name in "abc":
        positions[name] = sample_free_position()
    scenes, actions = [observe_scene()], []
    for _ in range(12):
        moved, target = rng.sample("abc", 2)
        action = rng.choice([("stack", moved, target), ("unstack", moved)])
        actions.append(action)
        is_stacked = positions[moved][2] > 0.03
        if action[0] == "stack" and is_clear(moved) and is_clear(target) and not is_stacked:
            positions[moved] = (*positions[target][:2], positions[target][2] + 0.04)
        elif action[0] == "unstack" and is_clear(moved) and is_stacked:
            positions[moved] = sample_free_position()
        scenes.append(observe_scene())
    return Episode(scenes, actions)


@pytest.fixture(scope="module")
def model():
    return deepsym.learn(Log.of(generate_episode(random.Random(seed)) for seed in range(30)))


def create_stack_scene(lower, upper):
    block = {"x": 0.45, "y": 0.0, "width": 0.04, "height": 0.04}
    return {lower: block | {"z": 0.02}, upper: block | {"z": 0.06}}


def test_a_learned_plan_reverses_a_stack_and_its_log_is_kept(
    model, connect_cell, simulator, tmp_path
):
    simulator.set_block_positions({"a": (0.45, 0.0, 0.06), "b": (0.45, 0.0, 0.02)})
    run = deepsym.run(
        model,
        connect_cell(),
        create_stack_scene("a", "b"),
        log=tmp_path / "run.jsonl",
        monitor=False,
    )
    assert run.status == "reached", run.reason
    a, b = simulator.get_block_poses()["a"], simulator.get_block_poses()["b"]
    assert (a[2], b[2], math.dist(a[:2], b[:2])) == pytest.approx((0.02, 0.06, 0), abs=0.005)
    log = deepsym.read_log(tmp_path / "run.jsonl")
    assert list(log.actions) == [("unstack", "a"), ("stack", "b", "a"), None]
    assert max(frame["b"]["z"] for frame in log.get_frames(1)) > 0.08


def test_a_fault_ends_the_run_and_its_log_is_kept(model, connect_cell, simulator, tmp_path):
    simulator.set_external_force((0, 0, 30))
    run = deepsym.run(
        model, connect_cell(), create_stack_scene("a", "b"), log=tmp_path / "run.jsonl"
    )
    assert run.status == "error"
    assert "limits.force" in run.reason
    assert deepsym.read_log(tmp_path / "run.jsonl").actions[0] == ("stack", "b", "a")
    assert simulator.get_ground_truth()["hand"][2] > 0.08
