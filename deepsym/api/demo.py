"""The demo on the built-in tabletop: collect, learn, reject an impossible goal, build a tower."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from joblib import cpu_count

from affordance.data.atomic_write import replace_atomically
from affordance.io import write_log
from deepsym import formatting, report
from deepsym.api.collection.collect import collect
from deepsym.api.learn import learn
from deepsym.execution import run
from deepsym.model import Model
from deepsym.runs import Run, RunStatus, Step
from domains.robot.signals import interrupt_on_signals
from domains.simulation.recording import filming
from domains.simulation.tabletop import Tabletop
from planner.core.errors import DeepsymError
from planner.core.text import join_with_and

DEFAULT_INTERACTION_COUNT = 3000
MAX_WORKER_COUNT = 4
"""Each worker takes about 170 MB, and the demo must stay under 2 GB."""

LOG_NAME = "log.parquet"
MODEL_NAME = "model"
PDDL_NAME = "pddl"
RUN_NAME = "run.jsonl"
REPORT_NAME = "report.html"
ANIMATION_NAME = "arm.gif"
OUTPUT_NAMES = (LOG_NAME, MODEL_NAME, PDDL_NAME, RUN_NAME, REPORT_NAME, ANIMATION_NAME)
CHECKSUM_FILE_NAME = ".made-by-demo"
"""Lists the checksums of the files that a demo wrote. No other file is overwritten."""

MessagePrinter = Callable[[str], object]
ProgressFactory = Callable[[], AbstractContextManager[Callable[..., None]]]


@dataclass(frozen=True)
class DemoResult:
    refused: bool
    """Whether the impossible goal was rejected before the arm moved."""
    built: bool
    """Whether the tower stands, according to the simulator's state."""
    steps: int
    files: list[str]


@interrupt_on_signals()
def run_demo(
    output_directory: Path,
    seed: int,
    print_message: MessagePrinter,
    open_progress: ProgressFactory,
    interactions: int = DEFAULT_INTERACTION_COUNT,
) -> DemoResult:
    """Run the demo, and move its files to `output_directory` once all are complete.

    Args:
        output_directory: Its files are replaced only if an earlier demo wrote them.
        seed: Determines the log, the model and the tasks.
        print_message: Receives the narration.
        open_progress: Opens a display that takes a stage name and, optionally, two counts.
        interactions: The length of the log.
    """
    output_directory = output_directory.expanduser()
    _write_checksums(output_directory, _verify_existing_outputs(output_directory))
    with closing(Tabletop(drawn=True)) as environment, tempfile.TemporaryDirectory() as root:
        staging_directory = Path(root)
        print_message(
            f"1. A simulated arm tries {interactions:,} actions at random. "
            "Nobody tells it what the objects are."
        )
        with open_progress() as on_progress:
            model = _collect_and_learn(interactions, seed, staging_directory, on_progress)
        model.save(staging_directory / MODEL_NAME)
        description = formatting.format_model_description(model)
        print_message(f"\n2. What it learned from that log:\n\n{description}")
        is_refused = _try_impossible_goal(model, environment, seed, print_message)
        is_built, result = _build_tower(model, environment, seed, staging_directory, print_message)
        report.save(model, staging_directory / REPORT_NAME, result)
        _move_outputs(staging_directory, output_directory)
    paths = [str(output_directory / name) for name in OUTPUT_NAMES]
    print_message(
        f"\nSaved {join_with_and(paths)}.\n"
        f"Open {output_directory / REPORT_NAME} to see what each symbol means."
    )
    return DemoResult(is_refused, is_built, len(result.steps), paths)


def _collect_and_learn(
    interactions: int, seed: int, directory: Path, on_progress: Callable[..., None]
) -> Model:
    workers = min(cpu_count(), MAX_WORKER_COUNT)
    on_collected = partial(on_progress, "collecting")
    log = collect("tabletop", interactions, seed=seed, workers=workers, progress=on_collected)
    write_log(log, directory / LOG_NAME)
    return learn(replace(log, source="tabletop"), seed, progress=on_progress)


def _try_impossible_goal(
    model: Model, environment: Tabletop, seed: int, print_message: MessagePrinter
) -> bool:
    """Return whether `model` rejects the goal."""
    print_message("\n3. It is shown a goal with a cube on a ball.")
    goal = environment.impossible_task(seed).goal
    result = run(model, environment, goal, confirm=lambda plan: False)
    if result.status in (RunStatus.IMPOSSIBLE, RunStatus.UNKNOWN):
        print_message(f"   It refuses before it moves: {result.reason}.")
        return True
    print_message(f"   It fails to refuse: {result.status}.")
    return False


def _build_tower(
    model: Model, environment: Tabletop, seed: int, directory: Path, print_message: MessagePrinter
) -> tuple[bool, Run]:
    """Return whether the tower stands, and the run. Its files are written to `directory`."""

    def print_step(step: Step) -> None:
        print_message(f"   {formatting.format_step(step, model)}")

    print_message(
        "\n4. It is shown a tower of new objects: "
        "cube a, cylinder b, cup c and, in the cup, ball d."
    )
    task = environment.demo_task(seed)
    model.export(directory / PDDL_NAME, environment.observe(), task.goal)
    with filming(environment, directory / ANIMATION_NAME):
        result = run(model, environment, task.goal, log=directory / RUN_NAME, on_step=print_step)
        if isinstance(result.error, KeyboardInterrupt):
            raise result.error
        is_built = environment.reached(task)
        if is_built:
            summary = "the tower stands"
        else:
            summary = f"the tower does not stand ({result.status}: {result.reason})"
        print_message(f"   By the simulator's own state, {summary}. Drawing the film...")
    return is_built, result


def _verify_existing_outputs(directory: Path) -> set[str]:
    """Return the checksums of the files to be replaced. Raise unless a demo wrote them all."""
    checksum_path = directory / CHECKSUM_FILE_NAME
    recorded_checksums = checksum_path.read_text().split() if checksum_path.is_file() else []
    checksums = set()
    for path in _list_output_files(directory):
        checksum = _compute_checksum(path)
        if checksum not in recorded_checksums:
            raise DeepsymError(
                f"{path} is not as a demo left it, so it is kept. "
                "Move it, or give -o another directory"
            )
        checksums.add(checksum)
    return checksums


def _move_outputs(staging_directory: Path, output_directory: Path) -> None:
    old_checksums = _verify_existing_outputs(output_directory)
    new_checksums = set(map(_compute_checksum, _list_output_files(staging_directory)))
    # Both sets are recorded, because an interruption below leaves a mixture of old and new files.
    _write_checksums(output_directory, old_checksums | new_checksums)
    for name in OUTPUT_NAMES:
        with replace_atomically(output_directory / name) as temporary_path:
            shutil.move(staging_directory / name, temporary_path)


def _write_checksums(directory: Path, checksums: set[str]) -> None:
    with replace_atomically(directory / CHECKSUM_FILE_NAME) as temporary_path:
        temporary_path.write_text("\n".join(sorted(checksums)))


def _list_output_files(directory: Path) -> list[Path]:
    paths = []
    for name in OUTPUT_NAMES:
        paths += [directory / name, *(directory / name).rglob("*")]
    return [path for path in paths if path.is_file()]


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
