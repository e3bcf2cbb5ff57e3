from dataclasses import replace

import numpy as np
import pytest

import deepsym
from affordance.data.log import Episode, Log
from tests.support.worlds import Blocks

FRAME_COUNT = 10


class Crane(Blocks):
    """Carries a block along an arc, and yields a frame at each point of it.

    It drops the block at `slip_frame`, and its tracker reports an outlier at `outlier_frame`.
    """

    slip_frame = None
    outlier_frame = None

    def reset(self, seed):
        super().reset(seed)
        self.events = []
        for features in self.object_features.values():
            features["top"] = "flat"

    def sample_success(self, probability):
        return True

    def execute(self, skill, *objects):
        final_world = self.copy()
        Blocks.execute(final_world, skill, *objects)
        if final_world.object_features == self.object_features:
            return iter(())
        return self.generate_frames(objects[0], final_world)

    def generate_frames(self, name, final_world):
        start = dict(self.object_features[name])
        end = final_world.object_features[name]
        slip_frame, self.slip_frame = self.slip_frame, None
        self.on.pop(name, None)
        try:
            for frame_number in range(1, FRAME_COUNT + 1):
                if slip_frame is None or frame_number < slip_frame:
                    self.move(name, **interpolate_arc(start, end, frame_number))
                else:
                    fallen_z = self.object_features[name]["z"] - 0.06
                    self.move(name, z=max(fallen_z, start["height"] / 2))
                frame = {
                    object_name: {axis: features[axis] for axis in "xyz"}
                    for object_name, features in self.observe().items()
                }
                if frame_number == self.outlier_frame:
                    frame["c"]["z"] += 1.0
                    del frame["b"]
                yield frame | {"@time": frame_number / 15}
        except GeneratorExit:
            self.events.append(f"closed at {frame_number}")
            raise
        if slip_frame is None:
            self.on = final_world.on

    def sample_effective_action(self):
        # The search needs an `execute` that takes effect without its frames being consumed.
        instantaneous_world = Blocks.__new__(Blocks)
        instantaneous_world.__dict__ = self.__dict__
        return instantaneous_world.sample_effective_action()

    def stop(self):
        self.events.append("stop")

    def recover(self):
        self.events.append("recover")
        self.drop("a")


def interpolate_arc(start, end, frame_number):
    angle = np.pi * frame_number / FRAME_COUNT
    progress = (1 - np.cos(angle)) / 2
    position = {axis: start[axis] + progress * (end[axis] - start[axis]) for axis in "xyz"}
    position["z"] += 0.15 * np.sin(angle)
    return position


def collect_log_with_frames(world_class):
    episodes = []
    for seed in range(45):
        world = world_class(seed)
        scenes, actions, frames = [world.observe()], [], []
        for step in range(20):
            actions.append(world.sample_effective_action() if step % 3 else world.random())
            frames.append(list(world.execute(*actions[-1])))
            scenes.append(world.observe())
        episodes.append(Episode(scenes, actions, frames))
    return Log.of(episodes)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("crane") / "model"
    deepsym.learn(collect_log_with_frames(Crane)).save(model_directory)
    return deepsym.load(model_directory)


def find_first_alarm(model, world):
    """Return the first frame number with an alarm, where the outcome follows the last frame."""
    session = model.watch(world.observe(), "put(a, b)", false_alarms=0.01)
    alarms = [session.see(frame).alarm for frame in world.execute("put", "a", "b")]
    alarms.append(session.end(world.observe()).alarm)
    return alarms.index(True) + 1 if any(alarms) else None


def count_alarms(model, worlds):
    return sum(find_first_alarm(model, world) is not None for world in worlds)


def assert_slips_are_detected(model, world_class):
    for seed in range(10):
        world = world_class(2000 + seed, 6)
        world.slip_frame = 4
        assert find_first_alarm(model, world) in (4, 5)


def test_nominal_motions_pass_despite_an_outlier_and_a_missing_object(model):
    worlds = [Crane(1000 + seed, 6) for seed in range(40)]
    for world in worlds[::2]:
        world.outlier_frame = 4
    assert count_alarms(model, worlds) <= 2


@pytest.mark.parametrize("missing_values", [{"x": None}, dict.fromkeys("xyz", -999.0)])
def test_dropouts_during_motion_raise_no_alarm_and_hide_no_slip(missing_values):
    class OccludedCrane(Crane):
        def generate_frames(self, name, final_world):
            is_occluded = self.rng.random() < 0.3
            for index, frame in enumerate(super().generate_frames(name, final_world)):
                if is_occluded and 5 <= index < 8:
                    frame[name] |= missing_values
                yield frame

    model = deepsym.learn(collect_log_with_frames(OccludedCrane))
    assert count_alarms(model, [OccludedCrane(1000 + seed, 6) for seed in range(40)]) <= 2
    assert_slips_are_detected(model, OccludedCrane)


def test_a_slip_is_detected_within_two_frames(model):
    assert_slips_are_detected(model, Crane)


def test_cusum_detects_a_drift_that_no_single_frame_shows(model):
    def detects_drift(monitor, seed):
        world = Crane(4000 + seed, 4)
        monitored_model = deepsym.Model({"knowledge": model.symbolic_model, "monitor": monitor})
        session = monitored_model.watch(world.observe(), "put(a, b)")
        for index, frame in enumerate(world.execute("put", "a", "b")):
            frame["c"]["y"] += 0.0065 * index
            if session.see(frame).alarm:
                return True
        return False

    detector = model.monitor.frame_detector
    frame_model = replace(detector.frame_model, cusum_reference=None)
    monitor_without_cusum = replace(
        model.monitor, frame_detector=replace(detector, frame_model=frame_model)
    )
    assert sum(detects_drift(model.monitor, seed) for seed in range(10)) == 10
    assert sum(detects_drift(monitor_without_cusum, seed) for seed in range(10)) <= 5


def test_an_alarm_stops_the_motion_and_the_run_recovers_and_replans(model):
    world = Crane(3000, 4)
    goal = world.copy()
    goal.put("a", "b")
    world.slip_frame = 4
    run = deepsym.run(model, world, goal.observe(), false_alarms=0.01)
    assert world.events == ["closed at 4", "stop", "recover"]
    assert [(step.stopped, step.alarm) for step in run.steps] == [(True, True), (False, False)]
    assert (run.status, world.on, run.alarms[0].objects) == ("reached", {"a": "b"}, ("a",))
    assert [len(frames) for frames in run.episode.frames] == [4, FRAME_COUNT]
    assert model.recall(run.alarms[0], 1)[0].action[0] == "put"


def test_the_trained_network_expects_the_carried_block_to_start_moving(model):
    """Rest is the most probable component before training, so this requires the learned prior."""
    for seed in range(10):
        scene = Crane(5000 + seed, 4).observe()
        session = model.watch(scene, "put(a, b)", false_alarms=0.01)
        results = [session.see(scene | {"@time": number / 15}) for number in range(1, 4)]
        assert results[-1].objects == ("a",)


def test_the_trained_network_detects_the_wrong_block_on_a_nominal_trajectory(model):
    """The motion is the same as in the log, so only the learned context makes it anomalous."""
    for seed in range(10):
        world = Crane(6000 + seed, 4)
        session = model.watch(world.observe(), "put(a, b)", false_alarms=0.01)
        results = [session.see(frame) for frame in world.execute("put", "c", "b")]
        assert {"a", "c"} <= set(results[2].objects)
