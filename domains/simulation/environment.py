"""The base of the PyBullet environments: the Panda, a table, objects and noisy sensors."""

import math
import string
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import count, permutations
from typing import Any, ClassVar

import numpy as np

from affordance.data.scene import POSITION, TIME, Scene
from domains.manipulation.arm import MotionGenerator, MotionStoppedError
from domains.manipulation.geometry import Table
from domains.manipulation.skills import PickAndPlaceSkills
from domains.robot.protocol import check_action
from domains.robot.tasks import Task, create_task_rng, sample_distant_goal, sample_random_walk
from domains.simulation.body import MAX_BODIES, Body
from domains.simulation.panda import Panda
from domains.simulation.physics import STEPS_PER_SECOND, PhysicsClient, Vector
from domains.simulation.shapes import Shape
from domains.simulation.table import add_table
from planner.core.atoms import Action, Atom, State
from planner.core.errors import DeepsymError

SENSOR_NOISE_STD = 0.0005
"""Of every observed length, in metres."""
STEPS_PER_FRAME = STEPS_PER_SECOND // 15
MAX_REST_SPEED = 0.003
"""In m/s."""
STEPS_PER_REST_CHECK = 4
REQUIRED_REST_CHECK_COUNT = 5
SETTLE_TIMEOUT_SECONDS = 3
SOLVER_ITERATIONS = 30
TRAINING_OBJECT_COUNTS = (3, 4, 5)
TASK_OBJECT_COUNTS = (4, 5, 6)
MAX_TASK_STACK_HEIGHT = 4
MIN_STACKED_HEIGHT = 0.005
"""Of an object's base above the table, in metres."""
MAX_CONTACT_DISTANCE = 0.002
MIN_SUPPORT_NORMAL_Z = 0.7
OBJECT_COLORS = (
    (0.95, 0.35, 0.3),
    (0.3, 0.6, 1),
    (1, 0.8, 0.25),
    (0.7, 0.45, 0.95),
    (1, 0.58, 0.2),
    (0.45, 0.9, 0.55),
)

Shapes = Mapping[str, Shape]


class PyBulletEnvironment(ABC):
    """A simulated robot, with ground truth for scoring.

    A subclass defines the skills, the distribution of shapes, the observed features and the
    ground-truth dynamics. Its facts have the form (relation, object, support).

    Args:
        seed: Selects the first scene.
        size: The number of objects. By default it is sampled for each scene.
        gui: Whether to open the simulator's window.
        drawn: Whether to load what rendering needs, even without a window.
    """

    simulated = True
    skill_set_class: ClassVar[type[PickAndPlaceSkills]]
    table: ClassVar[Table] = Table()
    table_slope: ClassVar[float] = 0.0
    """In radians."""
    finger_friction: ClassVar[float] = 2.0
    """PyBullet multiplies it by the object's friction. A product far above 2 jams the grasp."""

    def __init__(
        self, seed: int = 0, size: int | None = None, gui: bool = False, drawn: bool = False
    ) -> None:
        self.size = size
        self.gui = gui
        self.drawn = drawn or gui
        self.skills = self.skill_set_class.skills
        self.physics = PhysicsClient(gui)
        self.bodies: dict[str, Body] = {}
        self.transform_shape: Callable[[Shape], Shape] = lambda shape: shape
        """Applied to each object as it is added."""
        self.reset(seed)

    def reset(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        object_count = self.size or int(rng.choice(TRAINING_OBJECT_COUNTS))
        self.arrange_scene(self._sample_named_shapes(rng, object_count), frozenset(), seed)

    def observe(self) -> Scene:
        scene = {
            name: self._measure_position(body) | self._measure_features(body)
            for name, body in self.bodies.items()
        }
        self._latest_scene: Scene | None = scene
        return scene

    def allows(self, skill: str, *objects: str) -> bool:
        check_action(self.skills, skill, objects, self.bodies)
        return self._skill_set.allows(skill, *objects)

    def execute(self, skill: str, *objects: str) -> Iterator[Scene]:
        """Return the frames of the skill. The arm moves as they are consumed."""
        check_action(self.skills, skill, objects, self.bodies)
        self.arm.stop_event.clear()
        return self._generate_frames(self._skill_set.execute(skill, *objects))

    def perform(self, skill: str, *objects: str) -> None:
        """Execute a skill to its end."""
        _consume_iterator(self.execute(skill, *objects))

    def stop(self) -> None:
        self.arm.stop()

    def recover(self) -> None:
        self.arm.stop_event.clear()
        _consume_iterator(self._wait_until_settled(min_seconds=0.3))
        _consume_iterator(self._generate_frames(self._skill_set.recover()))

    def close(self) -> None:
        self.physics.close()

    @property
    def clock(self) -> float:
        """Simulated seconds since the scene was set up."""
        return self._step_count / STEPS_PER_SECOND

    def facts(self) -> State:
        """Return the ground-truth support relations, from the simulator's contacts."""
        return frozenset(
            (self._classify_relation(upper, lower), upper_name, lower_name)
            for (upper_name, upper), (lower_name, lower) in permutations(self.bodies.items(), 2)
            if self._is_supported_by(upper, lower)
        )

    def expected(self, action: Action) -> State:
        """Return the ground-truth facts after the nominal outcome of `action`."""
        facts = self.facts()
        shapes = {name: body.shape for name, body in self.bodies.items()}
        return self._get_successors(shapes, facts).get(action, facts)

    def task(self, seed: int, size: int | None = None) -> Task:
        """Set up a task of three or more actions, among `size` objects that no `reset` gives."""
        rng = create_task_rng(seed)
        size = size or self.size or int(rng.choice(TASK_OBJECT_COUNTS))
        if size < min(TASK_OBJECT_COUNTS):
            raise DeepsymError(
                f"a task needs at least {min(TASK_OBJECT_COUNTS)} objects, not {size}"
            )
        while True:
            shapes = self._sample_named_shapes(rng, size)
            get_successors = partial(self._get_task_successors, shapes)
            *_, start = sample_random_walk(get_successors, frozenset(), seed % 4, rng)
            goal_and_solution = sample_distant_goal(get_successors, start, rng)
            if goal_and_solution:
                goal, solution = goal_and_solution
                return self.create_task(shapes, start, goal, solution, int(rng.integers(2**32)))

    def reached(self, task: Task) -> bool:
        return self.facts() == task.facts

    def create_task(
        self, shapes: Shapes, start: State, goal: State, solution: tuple[Action, ...], seed: int
    ) -> Task:
        """Arrange and observe `goal`, then arrange `start`."""
        # A goal without a solution would collapse while it settles.
        self.arrange_scene(shapes, goal, seed, settle=bool(solution))
        task = Task(self.observe(), goal, solution)
        self.arrange_scene(shapes, start, seed)
        return task

    def arrange_scene(self, shapes: Shapes, facts: State, seed: int, settle: bool = True) -> None:
        """Reset the simulation to `shapes`, stacked as in `facts` and otherwise at random."""
        self._reset_simulation(seed)
        for name in sorted(shapes, key=lambda name: compute_stack_height(name, facts)):
            support_atom = find_support_atom(name, facts)
            base_position = None
            if support_atom:
                relation, _, support_name = support_atom
                base_position = self._compute_base_position(relation, self.bodies[support_name])
            self.add_object(name, shapes[name], base_position)
        if self.gui:
            self.physics.configureDebugVisualizer(self.physics.COV_ENABLE_GUI, 0)
            self.physics.resetDebugVisualizerCamera(1.0, 60, -28, (0.4, 0, 0.15))
        # A stack that is activated at once, with heavy objects on light ones, interpenetrates
        # unless the solver runs more iterations.
        settling_iterations = SOLVER_ITERATIONS * (20 if facts else 1)
        self.physics.setPhysicsEngineParameter(numSolverIterations=settling_iterations)
        if settle:
            _consume_iterator(self._wait_until_settled(min_seconds=0.2))
        self.physics.setPhysicsEngineParameter(numSolverIterations=SOLVER_ITERATIONS)
        self._step_count = 0

    def add_object(self, name: str, shape: Shape, base_position: Vector | None = None) -> None:
        """Add an object with the centre of its base at `base_position`, or at a free position."""
        index = len(self.bodies)
        if index >= MAX_BODIES:
            raise DeepsymError(f"the table holds at most {MAX_BODIES} objects")
        shape = self.transform_shape(shape)
        color = OBJECT_COLORS[ord(name[-1]) % len(OBJECT_COLORS)] if self.drawn else None
        x, y, z = base_position or (*self.sample_free_position(), self.table.z)
        self.bodies[name] = Body(self.physics, shape, (x, y, z + shape.height / 2), index, color)
        self.bodies = dict(sorted(self.bodies.items()))
        self._latest_scene = None

    def sample_free_position(self) -> tuple[float, float]:
        occupied_positions = [body.position[:2] for body in self.bodies.values()]
        return self.table.sample_free_position(occupied_positions, self.rng)

    def _reset_simulation(self, seed: int) -> None:
        """Start an empty scene, with only the table and the arm."""
        self.rng, motor_rng, self._sensor_rng, skill_rng = np.random.default_rng(seed).spawn(6)[2:]
        self.physics.resetSimulation()
        self.physics.setPhysicsEngineParameter(
            fixedTimeStep=1 / STEPS_PER_SECOND,
            numSolverIterations=SOLVER_ITERATIONS,
            deterministicOverlappingPairs=1,
        )
        slope_heading = self.rng.choice((0, math.pi)) + self.rng.uniform(-0.6, 0.6)
        slope_x = self.table_slope * math.cos(slope_heading)
        slope_y = self.table_slope * math.sin(slope_heading)
        self.physics.setGravity(*(9.81 * np.array([slope_x, slope_y, -1])))
        add_table(self.physics, self.table)
        self.arm = Panda(
            self.physics, self._step_simulation, motor_rng, self.finger_friction, self.drawn
        )
        self._skill_set = self.skill_set_class(
            self.arm,
            lambda: self._latest_scene or self.observe(),
            self.table,
            int(skill_rng.integers(2**32)),
        )
        self.bodies = {}
        self.step_callbacks: list[Callable[[], None]] = []
        """Called after each simulation step, until the next scene."""
        self.motion_end_callbacks: list[Callable[[], None]] = []
        """Called once, when the active motion ends or is stopped."""
        self.motion_start_time = 0.0
        """The value of `clock` at the start of the latest motion."""
        self._step_count = 0
        self._latest_scene = None

    def _sample_named_shapes(self, rng: np.random.Generator, object_count: int) -> Shapes:
        if not 2 <= object_count <= MAX_BODIES:
            raise DeepsymError(
                f"the table holds between 2 and {MAX_BODIES} objects, not {object_count}"
            )
        shapes = self._sample_shapes(rng, object_count)
        return dict(zip(string.ascii_lowercase, shapes, strict=False))

    def _get_task_successors(self, shapes: Shapes, state: State) -> dict[Action, State]:
        successors = {}
        for action, next_state in self._get_successors(shapes, state).items():
            max_height = max(compute_stack_height(name, next_state) for name in shapes)
            if max_height <= MAX_TASK_STACK_HEIGHT:
                successors[action] = next_state
        return successors

    def _generate_frames(self, motion: MotionGenerator) -> Iterator[Scene]:
        self.motion_start_time = self.clock
        try:
            with closing(self._move_and_settle(motion)) as steps, suppress(MotionStoppedError):
                for _ in steps:
                    positions = {
                        name: self._measure_position(body) for name, body in self.bodies.items()
                    }
                    yield {**positions, TIME: self.clock - self.motion_start_time}
        finally:
            while self.motion_end_callbacks:
                callback = self.motion_end_callbacks.pop()
                callback()

    def _move_and_settle(self, motion: MotionGenerator) -> MotionGenerator:
        initial_step_count = self._step_count
        yield from motion
        if self._step_count > initial_step_count:
            yield from self._wait_until_settled()

    def _wait_until_settled(self, min_seconds: float = 0.0) -> MotionGenerator:
        """Simulate until all objects are at rest, or for SETTLE_TIMEOUT_SECONDS."""
        rest_check_count = 0
        for step in count():
            if step % STEPS_PER_REST_CHECK == 0:
                is_at_rest = all(body.speed < MAX_REST_SPEED for body in self.bodies.values())
                rest_check_count = rest_check_count + 1 if is_at_rest else 0
                is_settled = rest_check_count >= REQUIRED_REST_CHECK_COUNT
                if is_settled and step >= min_seconds * STEPS_PER_SECOND:
                    break
                if step > SETTLE_TIMEOUT_SECONDS * STEPS_PER_SECOND:
                    break
            yield from self.arm.advance_step()
        for body in self.bodies.values():
            body.deactivate()

    def _step_simulation(self) -> bool:
        """Advance by one step, and return whether a frame is due."""
        self.physics.stepSimulation()
        self._step_count += 1
        self._latest_scene = None
        for callback in self.step_callbacks:
            callback()
        if self.gui:
            time.sleep(1 / STEPS_PER_SECOND)
        return self._step_count % STEPS_PER_FRAME == 0

    def _measure_position(self, body: Body) -> dict[str, Any]:
        return dict(zip(POSITION, self._add_sensor_noise(body.position).tolist(), strict=True))

    def _add_sensor_noise(self, lengths: Any) -> np.ndarray:
        return lengths + SENSOR_NOISE_STD * self._sensor_rng.standard_normal(np.shape(lengths))

    def _is_supported_by(self, upper: Body, lower: Body) -> bool:
        """Return whether `upper` is off the table, and touches `lower` from above."""
        upper_z = upper.position[2]
        is_on_table = upper_z - upper.extents[2] / 2 < self.table.z + MIN_STACKED_HEIGHT
        if is_on_table or upper_z < lower.position[2]:
            return False
        contacts = self.physics.getClosestPoints(upper.id, lower.id, MAX_CONTACT_DISTANCE)
        normals = [contact[7] for contact in contacts]
        return any(normal[2] > MIN_SUPPORT_NORMAL_Z for normal in normals)

    @abstractmethod
    def _sample_shapes(self, rng: np.random.Generator, object_count: int) -> list[Shape]:
        """Sample the objects of one scene."""

    @abstractmethod
    def _measure_features(self, body: Body) -> dict[str, Any]:
        """Return the observed features of `body`, other than its position."""

    @abstractmethod
    def _classify_relation(self, upper: Body, lower: Body) -> str:
        """Return the name of the relation by which `lower` supports `upper`."""

    @abstractmethod
    def _compute_base_position(self, relation: str, support: Body) -> Vector:
        """Return the centre of the base of an object that has `relation` to `support`."""

    @abstractmethod
    def _get_successors(self, shapes: Shapes, state: State) -> dict[Action, State]:
        """Return the next state for each action that reliably changes `state`."""


def find_support_atom(name: str, facts: State) -> Atom | None:
    """Return the fact that gives the support of the object `name`, or None on the table."""
    return next((fact for fact in facts if fact[1] == name), None)


def compute_stack_height(name: str, facts: State) -> int:
    """Return 1 for an object on the table, 2 for an object on such an object, and so on."""
    support_atom = find_support_atom(name, facts)
    return 1 + compute_stack_height(support_atom[2], facts) if support_atom else 1


def _consume_iterator(iterator: Iterator[object]) -> None:
    deque(iterator, maxlen=0)
