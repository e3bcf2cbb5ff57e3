"""The robot argument of `collect` and `evaluate`: an instance, a factory or a name."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from deepsym.parallel.jobs import map_parallel
from domains.robot.interface import RUN_METHODS, check_interface, check_required_members
from domains.robot.protocol import Robot, is_simulated
from domains.robot.registry import open_robot
from domains.robot.safety import close_robot, guard_robot
from domains.robot.signals import interrupt_on_signals
from planner.core.errors import DeepsymError

Result = TypeVar("Result")
RobotLike = Robot | Callable[[], Robot] | str
ProgressCallback = Callable[[int, int], object]
"""Receives the completed count and the total count."""


@dataclass(frozen=True)
class RobotProvider:
    """An open robot, and the factory that creates more of them, if there is one."""

    name: str
    robot: Robot
    factory: Callable[[], Robot] | None

    @classmethod
    @contextmanager
    def open(cls, robot_like: Any) -> Iterator["RobotProvider"]:
        """Yield a provider for `robot_like`. A robot that is created here is closed on exit.

        A signal stops the robot at once, and takes its usual effect after the robot is closed.
        """
        name = get_stable_name(robot_like)
        factory = _get_factory(robot_like)
        with interrupt_on_signals():
            robot = check_required_members(factory() if factory else robot_like, name)
            try:
                check_interface(robot, (*RUN_METHODS, "close") if factory else RUN_METHODS)
                with guard_robot(robot):
                    yield cls(name, robot, factory)
            finally:
                if factory:
                    close_robot(robot)

    @property
    def is_repeatable(self) -> bool:
        """Whether a seed determines an episode."""
        return is_simulated(self.robot) and hasattr(self.robot, "reset")

    @property
    def is_parallelizable(self) -> bool:
        """Whether each worker can create its own robot."""
        if self.factory is None or not self.is_repeatable:
            return False
        return not getattr(self.robot, "gui", False)

    def check_workers(self, workers: int | None, cluster: str | None) -> None:
        """Raise DeepsymError if parallel execution is requested and impossible."""
        if not self.is_parallelizable and (cluster or (workers or 1) > 1):
            raise DeepsymError(
                f"{self.name} runs on one worker only. To run in parallel, it must be simulated, "
                "have reset(seed), show no window, and be given by name or as a function that "
                "makes it"
            )

    def map_jobs(
        self,
        job: Callable[..., Result],
        arguments: Sequence[tuple[Any, ...]],
        workers: int | None,
        cluster: str | None,
    ) -> Generator[Result, None, None]:
        """Yield `job(robot, *job_arguments)` for each tuple in `arguments`, in order of completion.

        Parallel jobs each get a new robot. Serial ones share `self.robot`.
        """
        self.check_workers(workers, cluster)
        if self.is_parallelizable and (cluster or (workers != 1 and len(arguments) > 1)):
            parallel_job = partial(_run_on_new_robot, job, self.factory)
            return map_parallel(parallel_job, arguments, workers, cluster)
        return (job(self.robot, *job_arguments) for job_arguments in arguments)


def _get_factory(robot_like: Any) -> Callable[[], Robot] | None:
    """Return the function that creates the robot, or None if `robot_like` is an instance."""
    if isinstance(robot_like, str):
        return partial(open_robot, robot_like)
    is_instance = hasattr(robot_like, "execute") and not isinstance(robot_like, type)
    return robot_like if callable(robot_like) and not is_instance else None


def _run_on_new_robot(job: Callable[..., Result], factory: Any, *arguments: Any) -> Result:
    robot = factory()
    try:
        return job(robot, *arguments)
    finally:
        close_robot(robot)


def get_stable_name(value: Any) -> str:
    """Return a name for a robot, factory or explorer that is the same in every process.

    Checkpoints store it, so a change in its format prevents them from resuming.
    """
    if isinstance(value, partial):
        positional = [get_stable_name(argument) for argument in value.args]
        keywords = [
            f"{key}={argument}"
            for key, argument in value.keywords.items()
            if isinstance(argument, str | int | float)
        ]
        return f"{get_stable_name(value.func)}({', '.join(positional + keywords)})"
    if isinstance(value, str | int | float):
        return str(value)
    return getattr(value, "__qualname__", type(value).__qualname__)


def check_counts(minimum: int, **counts: object) -> None:
    """Raise DeepsymError unless each of `counts` is None or an integer of at least `minimum`."""
    for name, value in counts.items():
        if value is not None and not (isinstance(value, Integral) and int(value) >= minimum):
            raise DeepsymError(f"{name} must be a whole number, {minimum} or more, not {value!r}")
