"""Faults in `tabletop`: the monitor's detection rate and delay, and task success under faults.

    python -m experiments.faults [--log build/faults.parquet] [--false-alarms 0.005 0.002]
        [--tasks 100]

The log has frames, and is collected once and then read from its path. It has 3,000 random
interactions, and 2,400 steps of task solutions, which represent the goal-directed runs that a
robot's log accumulates. The evaluation uses other seeds.

An execution is nominal ("sound" in the output) if no fault was injected and the simulator's facts
are the expected ones afterwards, even if an object was displaced slightly. The other executions
without a fault are accidents, and are reported separately.
"""

import argparse
import logging
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np

import deepsym
from affordance.data.log import Episode, Log
from affordance.data.scene import POSITION, TIME, Scene, get_object_names
from deepsym.api.collection.collect import DEFAULT_EPISODE_LENGTH
from deepsym.runs import RunStatus
from domains.faults import FAULT_KINDS, Fault, add_bystander, use_unseen_sizes
from domains.robot.episodes import explore_randomly, try_action
from domains.simulation.tabletop import Tabletop
from planner.core.atoms import Action

DEFAULT_LOG_PATH = Path("build/faults.parquet")
RANDOM_INTERACTION_COUNT = 3000
TASK_INTERACTION_COUNT = 2400
FALSE_ALARM_RATES = (0.01, 0.005, 0.002)
"""Evaluated in addition to the default rate, which the tasks use."""
MIN_OBSERVABLE_METERS = 0.01
"""The distance by which a fault must displace some object from its fault-free trajectory."""
HELD_OUT_SEED = 1_000_000
"""Seeds from this one on give scenes that no log contains."""

Delays = list[float]
"""For each false alarm rate, the seconds until the first alarm, or infinity."""


@dataclass(frozen=True)
class Execution:
    before: Scene
    action: Action
    frames: list[Scene]
    after: Scene
    fault_time: float | None = None
    """Seconds from the start of the skill, or None if no fault was injected."""
    is_expected: bool = True
    """Whether the simulator's facts afterwards are the expected ones."""


def execute_action(environment: Tabletop, action: Action, fault: Fault | None = None) -> Execution:
    before = environment.observe()
    expected_facts = environment.expected(action)
    frames = list(environment.execute(*action))
    fault_time = fault.time if fault else None
    after = environment.observe()
    is_expected = environment.facts() == expected_facts
    return Execution(before, action, frames, after, fault_time, is_expected)


def iterate_solution_episodes(environment: Tabletop, step_count: int) -> Iterator[Episode]:
    """Yield executions of whole task solutions, including accidents, for `step_count` steps."""
    seeds = count()
    while step_count > 0:
        actions = environment.task(next(seeds)).solution
        scenes, frames = [environment.observe()], []
        for action in actions:
            frames.append(try_action(environment, action))
            scenes.append(environment.observe())
        step_count -= len(actions)
        yield Episode(scenes, actions, frames)


def iterate_task_executions(
    environment: Tabletop, first_seed: int, add_object: bool = False
) -> Iterator[Execution]:
    """Yield the solution steps of held-out tasks, which have 4 to 6 objects."""
    for seed in count(first_seed):
        task = environment.task(seed)
        if add_object:
            add_bystander(environment)
        for action in task.solution:
            if environment.allows(*action):
                yield execute_action(environment, action)


def iterate_random_executions(environment: Tabletop) -> Iterator[Execution]:
    """Yield random allowed actions, which include pushes, falls and collisions."""
    for seed in count(HELD_OUT_SEED):
        environment.reset(seed)
        rng = np.random.default_rng(seed)
        for _ in range(DEFAULT_EPISODE_LENGTH):
            action = explore_randomly(environment, Episode([environment.observe()], []), rng)
            if environment.allows(*action):
                yield execute_action(environment, action)


def iterate_faulty_executions(environment: Tabletop, kind: str) -> Iterator[tuple[Execution, bool]]:
    """Yield task steps with an injected fault, and whether the fault changed the observations."""

    def execute_task_step(seed: int, inject_fault: bool) -> Execution:
        *prefix, action = environment.task(seed).solution[: 1 + seed % 3]
        for previous_action in prefix:
            environment.perform(*previous_action)
        fault = Fault(environment, kind, seed) if inject_fault else None
        return execute_action(environment, action, fault)

    for seed in count(2 * HELD_OUT_SEED + 10_000 * FAULT_KINDS.index(kind)):
        faulty = execute_task_step(seed, inject_fault=True)
        if faulty.fault_time is None:
            continue
        control = execute_task_step(seed, inject_fault=False)
        pairs = [*zip(faulty.frames, control.frames, strict=False), (faulty.after, control.after)]
        yield faulty, max(_compute_max_distance(*pair) for pair in pairs) > MIN_OBSERVABLE_METERS


def _compute_max_distance(first: Scene, second: Scene) -> float:
    def get_position(scene: Scene, name: str) -> list[float]:
        return [scene[name][axis] for axis in POSITION]

    return max(
        math.dist(get_position(first, name), get_position(second, name))
        for name in get_object_names(first)
    )


def compute_alarm_delays(
    model: deepsym.Model, execution: Execution, rates: Sequence[float | None]
) -> Delays:
    """Return the delays from the fault, or from the start. An alarm before the fault is a miss."""
    before, action, frames = execution.before, execution.action, execution.frames
    session = model.watch(before, action, rates[0])
    timed_scores = [(frame[TIME], session.see(frame).surprise) for frame in frames]
    end_time = frames[-1][TIME] if frames else 0.0
    timed_scores.append((end_time, session.end(execution.after).surprise))
    delays = []
    for rate in rates:
        session = model.watch(before, action, rate)
        threshold = (session.see(frames[0]) if frames else session.end(execution.after)).threshold
        alarm_times = (seconds for seconds, score in timed_scores if score > threshold)
        delay = next(alarm_times, math.inf) - (execution.fault_time or 0.0)
        delays.append(delay if delay >= 0 else math.inf)
    return delays


def is_detected_symbolically(model: deepsym.Model, execution: Execution) -> bool:
    """Return whether the fluents differ from those of the most probable outcome."""
    fluents = {predicate.name for predicate in model.rules.predicates if predicate.kind == "fluent"}
    outcome = model.predict(execution.before, execution.action)[0]
    expected = (model.symbols(execution.before) - outcome.deleted) | outcome.added
    return any(atom[0] in fluents for atom in expected ^ model.symbols(execution.after))


def print_row(name: str, cells: Iterable[str]) -> None:
    print(f"{name:48}" + "".join(f"{cell:>30}" for cell in cells), flush=True)


def print_alarm_rates(name: str, rows: Sequence[Delays], show_delay: bool = False) -> None:
    cells = [
        _format_rate(np.isfinite(column)) + (f" in {np.median(column):.2f} s" if show_delay else "")
        for column in np.transpose(rows)
    ]
    print_row(name, cells)


def measure_detection(
    model: deepsym.Model, rates: Sequence[float | None], fault_count: int, nominal_count: int
) -> None:
    accident_rows: list[Delays] = []

    def score_executions(
        name: str, executions: Iterable[Execution], show_delay: bool = False
    ) -> list[Delays]:
        rows = [compute_alarm_delays(model, execution, rates) for execution in executions]
        print_alarm_rates(name, rows, show_delay)
        return rows

    def score_nominal_executions(name: str, executions: Iterator[Execution]) -> list[Delays]:
        """Score half of `nominal_count`, and add the accidents among them to `accident_rows`."""
        rows: list[Delays] = []
        while len(rows) < nominal_count // 2:
            execution = next(executions)
            delays = compute_alarm_delays(model, execution, rates)
            (rows if execution.is_expected else accident_rows).append(delays)
        print_alarm_rates(name, rows)
        return rows

    headings = (f"{rate:.2%}" if rate else "the default" for rate in rates)
    print_row("alarms, and the median delay, at a rate of", headings)
    with closing(Tabletop()) as environment:
        fault_rows = []
        count_per_kind = fault_count // len(FAULT_KINDS)
        for kind in FAULT_KINDS:
            samples = islice(iterate_faulty_executions(environment, kind), count_per_kind)
            observable = [execution for execution, is_observable in samples if is_observable]
            symbolic_count = sum(is_detected_symbolically(model, item) for item in observable)
            name = f"{kind} (symbols alone notice {symbolic_count})"
            fault_rows += score_executions(name, observable, show_delay=True)
        print_alarm_rates(f"observable faults, of {fault_count} injected", fault_rows)

        executions = iterate_task_executions(environment, HELD_OUT_SEED)
        nominal_rows = score_nominal_executions("sound steps of tasks", executions)
        executions = iterate_random_executions(environment)
        nominal_rows += score_nominal_executions("sound random skills", executions)
        print_alarm_rates("all sound executions", nominal_rows)
        if accident_rows:
            print_alarm_rates("accidents among them, with no fault injected", accident_rows)
            all_rows = nominal_rows + accident_rows
            print_alarm_rates("sound executions and accidents together", all_rows)

        shifted_count = nominal_count // 10
        executions = iterate_task_executions(environment, 3 * HELD_OUT_SEED, add_object=True)
        score_executions("steps of tasks with an extra object", islice(executions, shifted_count))
        use_unseen_sizes(environment)
        executions = iterate_task_executions(environment, 4 * HELD_OUT_SEED)
        score_executions("steps of tasks with unseen sizes", islice(executions, shifted_count))


def run_task(
    model: deepsym.Model, environment: Tabletop, goal: Scene, mode: str
) -> tuple[int, bool]:
    """Return the step count, and whether the monitor stopped a skill."""
    if mode == "open loop":
        actions = model.plan(environment.observe(), goal).actions
        for action in actions:
            environment.perform(*action)
        return len(actions), False
    run = deepsym.run(model, environment, goal, monitor=mode == "world model")
    if run.status in (RunStatus.INTERRUPTED, RunStatus.ERROR) and run.error:
        raise run.error
    return len(run.steps), any(step.stopped for step in run.steps)


def measure_task_success(model: deepsym.Model, task_count: int) -> None:
    """Run the same tasks and faults in each mode, and verify them by the simulator's state."""
    print("with a fault in every task  succeeded  steps  stopped inside a skill")
    with closing(Tabletop()) as environment:
        for mode in ("open loop", "symbols only", "world model"):
            successes = []
            total_step_count = stop_count = 0
            for seed in count(5 * HELD_OUT_SEED):
                task = environment.task(seed)
                kind = FAULT_KINDS[seed % len(FAULT_KINDS)]
                fault = Fault(environment, kind, seed, after=3.0 * (seed % 2))
                step_count, was_stopped = run_task(model, environment, task.goal, mode)
                is_reached = environment.reached(task)
                # A task without a plan never triggers its fault, and still counts as a failure.
                if fault.time is not None or not is_reached:
                    successes.append(is_reached)
                    total_step_count += step_count
                    stop_count += was_stopped
                if len(successes) == task_count:
                    break
            rate = _format_rate(successes)
            mean_step_count = total_step_count / task_count
            print(f"{mode:20} {rate:>16} {mean_step_count:6.1f} {stop_count:23}", flush=True)


def _format_rate(flags: Sequence[bool] | np.ndarray) -> str:
    return f"{sum(flags)}/{len(flags)} = {np.mean(flags):.1%}"


def learn_model(log_path: Path, seed: int) -> deepsym.Model:
    """Learn from the log at `log_path`, which is collected if absent, and print the durations."""
    if not log_path.exists():
        with closing(Tabletop()) as environment:
            task_log = Log.of(iterate_solution_episodes(environment, TASK_INTERACTION_COUNT))
        random_log = deepsym.collect("tabletop", RANDOM_INTERACTION_COUNT, seed=seed)
        log_path.parent.mkdir(parents=True, exist_ok=True)
        deepsym.write_log(Log.join([random_log, task_log]), log_path)
    start_times: dict[str, float] = {}

    def record_stage(stage: str) -> None:
        start_times[stage] = time.process_time()

    model = deepsym.learn(log_path, seed, progress=record_stage)
    first_start, *_, last_start = start_times.values()
    print(
        f"CPU-seconds: symbols and rules {last_start - first_start:.1f}, "
        f"world model {time.process_time() - last_start:.1f}"
    )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--log", type=Path, default=DEFAULT_LOG_PATH)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--false-alarms", type=float, nargs="+", default=FALSE_ALARM_RATES)
    parser.add_argument("--faults", type=int, default=250)
    parser.add_argument("--sound", type=int, default=2000, help="nominal executions")
    parser.add_argument("--tasks", type=int, default=100)
    args = parser.parse_args()
    logging.getLogger("deepsym").setLevel(logging.ERROR)
    model = learn_model(args.log, args.seed)
    if args.faults:
        measure_detection(model, [None, *args.false_alarms], args.faults, args.sound)
    if args.tasks:
        measure_task_success(model, args.tasks)


if __name__ == "__main__":
    main()
