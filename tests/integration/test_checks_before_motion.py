"""A robot or an output that cannot work is rejected before the first skill."""

import asyncio
from concurrent.futures import Future

import numpy as np
import pytest

import deepsym
from deepsym.api.collection.collect import CollectionError
from planner.core.errors import DeepsymError
from tests.support.worlds import Blocks


class Hardware(Blocks):
    simulated = False

    def __init__(self, extra_objects=None):
        super().__init__(size=3)
        self.calls = []
        self.extra_objects = extra_objects or {}
        for features in self.object_features.values():
            features["top"] = "flat"

    def observe(self):
        return super().observe() | self.extra_objects

    def execute(self, skill, *objects):
        self.calls.append("execute")
        super().execute(skill, *objects)

    def stop(self):
        self.calls.append("stop")


async def coroutine_method(*arguments):
    pass


async def async_generator_method(*arguments):
    yield


def generator_method(*arguments):
    yield


def create_goal():
    robot = Hardware()
    robot.put("a", "b")
    return robot.observe()


def create_objects(count):
    return {f"extra{index}": {"x": float(index), "y": 5.0, "z": 0.0} for index in range(count)}


@pytest.mark.parametrize(
    ("name", "member", "message"),
    [
        *(
            (name, coroutine_method, "`async def`")
            for name in ("execute", "observe", "allows", "stop", "recover")
        ),
        ("execute", async_generator_method, "`async def`"),
        ("stop", generator_method, "only execute may yield"),
        ("stop", lambda mode: None, "0 argument"),
        ("execute", lambda skill, name: None, "2 object"),
        ("skills", ["put", "take"], "skills must map"),
    ],
)
def test_an_invalid_interface_is_rejected_by_every_call(blocks_model, name, member, message):
    robot = Hardware()
    setattr(robot, name, member)
    with pytest.raises(DeepsymError, match=message):
        deepsym.collect(robot, 5)
    with pytest.raises(DeepsymError, match=message):
        deepsym.run(blocks_model, robot, create_goal())
    robot.task = lambda *_: robot.calls.append("task")
    robot.reached = bool
    with pytest.raises(DeepsymError, match=message):
        deepsym.evaluate(blocks_model, robot, monitor=False)
    assert message in deepsym.check_robot(robot).failures[0].reason
    assert not {"execute", "task"} & set(robot.calls)


def test_an_async_reset_matters_only_to_a_call_that_resets(blocks_model):
    robot = Hardware()
    robot.reset = coroutine_method
    with pytest.raises(DeepsymError, match="reset is an `async def`"):
        deepsym.collect(robot, 5)
    assert deepsym.run(blocks_model, robot, create_goal()).status == "reached"


@pytest.mark.parametrize("create_result", [coroutine_method, async_generator_method, Future])
def test_an_execute_that_returns_unfinished_work_is_stopped_and_not_logged(create_result):
    robot = Hardware()
    robot.execute = lambda *_: create_result()
    with pytest.raises(CollectionError, match="does not await it") as raised:
        deepsym.collect(robot, 5)
    assert not any(raised.value.log.actions)
    assert robot.calls == ["stop"]


def test_a_plain_wrapper_around_a_coroutine_is_accepted():
    robot = Hardware()
    robot.execute = lambda *action: asyncio.run(coroutine_method(*action))
    assert sum(map(bool, deepsym.collect(robot, 5).actions)) == 5


@pytest.mark.parametrize(
    ("extra_objects", "interaction_count", "suffix", "message"),
    [
        (create_objects(98), 5, ".parquet", "past the limit of 100"),
        ({"camera": {"image": np.zeros((1025, 1024))}}, 5, ".parquet", "1,048,576 numbers"),
        ({"camera": {"video": np.zeros((2, 2, 2, 2))}}, 5, ".parquet", "3 axes"),
        ({"sign": {"label": "a" * 201}}, 5, ".parquet", "200 characters"),
        ({"panel": {f"lamp{index}_state": 1.0 for index in range(5001)}}, 5, ".csv", "5,000"),
        ({}, 10_000_000, ".parquet", "rows, past the limit"),
        (
            {"camera": {"image": np.full((100, 100), 0.123)}},
            500_000,
            ".jsonl",
            "bytes, past the limit",
        ),
    ],
)
def test_collect_checks_the_limits_of_a_log(
    tmp_path, extra_objects, interaction_count, suffix, message
):
    robot = Hardware(extra_objects)
    with pytest.raises(DeepsymError, match=message):
        deepsym.collect(robot, interaction_count, out=tmp_path / f"log{suffix}")
    assert "execute" not in robot.calls
    assert not list(tmp_path.iterdir())


def test_run_checks_the_limit_on_objects(blocks_model):
    robot = Hardware(create_objects(98))
    with pytest.raises(DeepsymError, match="past the limit of 100"):
        deepsym.run(blocks_model, robot, create_goal())
    assert not robot.calls


def test_a_limit_exceeded_later_ends_the_collection_and_keeps_the_earlier_steps(tmp_path):
    robot = Hardware()

    def add_objects(done, total):
        if done == 2:
            robot.extra_objects = create_objects(98)

    with pytest.raises(CollectionError, match="past the limit of 100"):
        deepsym.collect(robot, 10, out=tmp_path / "log.csv", progress=add_objects)
    assert sum(map(bool, deepsym.read_log(tmp_path / "log.csv.partial").actions)) == 2


def test_an_explorers_invalid_action_is_not_executed():
    robot = Hardware()
    with pytest.raises(DeepsymError, match="the explorer chose put"):
        deepsym.collect(robot, 5, explore=lambda *_: ("put", "a"))
    assert "execute" not in robot.calls
