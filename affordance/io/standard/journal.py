"""An append-only log writer, which loses no completed call if the process is killed."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from affordance.data.atomic_write import create_write_error
from affordance.data.locks import lock_descriptor
from affordance.data.log import DiscretizedSkill, Episode
from affordance.data.observations import ObservationTable
from affordance.data.scene import FACTS, TIME, Scene, get_object_names, parse_scene_facts
from affordance.io.standard.columns import VARIANT
from affordance.io.standard.writing import (
    format_action_cell,
    format_categories_cell,
    format_facts_cell,
    format_variant_cell,
)
from affordance.io.tables import cells
from affordance.io.tables.features import CATEGORIES
from affordance.io.tables.sources import JSON_LINES_SUFFIXES
from planner.core.atoms import parse_atom
from planner.core.errors import DeepsymError

_LINE_PREFIX = b'{"episode"'


class Journal:
    """Appends episodes to a JSON Lines log as they happen. Each call is on disk when it returns.

        with Journal("run.jsonl") as journal:
            journal.start(scene)     # begins an episode
            journal.act(action)      # before the robot moves
            journal.frame(scene)     # any number of times, during the motion
            journal.see(scene)       # the result

    Args:
        path: The log file. It must not exist, unless `resume` is true.
        resume: Whether to append episodes to an existing log.
        variants: The discretized skills that actions may name.

    Attributes:
        episodes: The number of episodes begun so far.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        resume: bool = False,
        variants: Mapping[str, DiscretizedSkill] | None = None,
    ) -> None:
        self.path = Path(path).expanduser()
        if self.path.suffix.lower() not in JSON_LINES_SUFFIXES:
            raise DeepsymError(
                f"{path}: a log that is written step by step must end in "
                f"{' or '.join(JSON_LINES_SUFFIXES)}"
            )
        self._variants = variants or {}
        self._step_index: int | None = None
        self._frame_count = 0
        self._is_acting = False
        self._write_error: OSError | None = None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with ExitStack() as cleanup:
                mode = "ab" if resume else "xb"
                self._file = cleanup.enter_context(self.path.open(mode, buffering=0))
                lock_descriptor(self._file.fileno())
                self.episodes = _recover_journal(self.path) if resume else 0
                cleanup.pop_all()
        except BlockingIOError as error:
            raise DeepsymError(
                f"another journal is writing {path}: close it, or choose another name"
            ) from error
        except FileExistsError as error:
            raise DeepsymError(
                f"{error.filename} exists and is kept as it is: choose another name"
            ) from error
        except OSError as error:
            raise create_write_error(path, error) from error

    def start(self, scene: Scene) -> None:
        """Begin an episode with its initial `scene`."""
        rows = _build_scene_rows(scene)
        self.episodes += 1
        self._step_index = 0
        self._is_acting = False
        self._write(rows)

    def act(self, action: str | Sequence[str]) -> None:
        """Record `action` before it is executed."""
        self._check_call_order(is_acting=False)
        action = parse_atom(action)
        row = {
            "action": format_action_cell(action),
            VARIANT: format_variant_cell(action, self._variants),
        }
        self._frame_count = 0
        self._is_acting = True
        self._write([row])

    def frame(self, scene: Scene) -> None:
        """Record a `scene` observed during the current action."""
        self._check_call_order(is_acting=True)
        self._frame_count += 1
        rows = [{"frame": self._frame_count, **row} for row in _build_scene_rows(scene)]
        self._write(rows, sync=False)

    def see(self, scene: Scene, result: str | None = None) -> None:
        """Record the `scene` after the current action. `result` is a free-text comment."""
        step_index = self._check_call_order(is_acting=True)
        rows = _build_scene_rows(scene)
        if result:
            self._write([{"result": result}], sync=False)
        self._step_index = step_index + 1
        self._is_acting = False
        self._write(rows)

    def step(self, action: str | Sequence[str], scene: Scene, frames: Iterable[Scene] = ()) -> None:
        """Record a completed `action`, its `frames` and the resulting `scene`."""
        self.act(action)
        for frame in frames:
            self.frame(frame)
        self.see(scene)

    def add(self, episode: Episode) -> None:
        """Record a completed `episode`."""
        self.start(episode.scenes[0])
        for index, action in enumerate(episode.actions):
            frames = episode.frames[index] if episode.frames else ()
            self.step(action, episode.scenes[index + 1], frames)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _check_no_write_failed(self) -> None:
        """Rows after a lost one would pair an action with the wrong scene."""
        if self._write_error is not None:
            raise create_write_error(self.path, self._write_error) from self._write_error

    def _check_call_order(self, is_acting: bool) -> int:
        """Return the step index, after checking whether an action is in progress."""
        self._check_no_write_failed()
        if self._step_index is None or self._is_acting != is_acting:
            raise DeepsymError(
                f"{self.path}: call start(scene), then act(action), any frame(scene), "
                "and see(scene)"
            )
        return self._step_index

    def _write(self, rows: Iterable[Mapping[str, Any]], sync: bool = True) -> None:
        """Append `rows` to the current step, either all or none.

        Args:
            rows: The cells of each row. A cell that is None is omitted.
            sync: Whether to wait for the disk. Frames do not, because the robot is moving. They
                still survive a killed process.
        """
        required_cells = {
            "episode": self.episodes - 1,
            "step": self._step_index,
            "action": None,
            "object": None,
        }
        lines = []
        for row in rows:
            present_cells = {name: value for name, value in row.items() if value is not None}
            lines.append(cells.format_json(required_cells | present_cells, ensure_ascii=True))
        content = "".join(f"{line}\n" for line in lines).encode()
        self._check_no_write_failed()
        previous_size = self._file.seek(0, os.SEEK_END)
        try:
            while content:
                written_count = self._file.write(content)
                content = content[written_count:]
            if sync:
                os.fsync(self._file.fileno())
        except OSError as error:
            self._write_error = error
            with suppress(OSError):  # A partial scene would read as unobserved objects.
                self._file.truncate(previous_size)
            raise create_write_error(self.path, error) from error


def _recover_journal(path: Path) -> int:
    """Remove a truncated last line from `path`, and return the number of its next episode."""
    episode_count = 0
    valid_size = 0
    with path.open("rb+") as file:
        for line_number, line in enumerate(file, 1):
            try:
                if line.strip():
                    episode_count = max(episode_count, json.loads(line)["episode"] + 1)
            except (ValueError, KeyError, TypeError) as error:
                starts_like_row = _LINE_PREFIX.startswith(line[: len(_LINE_PREFIX)])
                if line.endswith(b"\n") or not starts_like_row:
                    raise DeepsymError(
                        f"{path}, line {line_number}: not a row with a numbered episode"
                    ) from error
                file.truncate(valid_size)
                break
            valid_size += len(line)
            if not line.endswith(b"\n"):
                file.write(b"\n")
    return episode_count


def _build_scene_rows(scene: Scene) -> list[dict[str, Any]]:
    """Return one row per object, and at least one. The first has the scene's metadata."""
    object_names = get_object_names(scene)
    observations = ObservationTable.from_scenes([scene], [object_names])
    rows: list[dict[str, Any]] = []
    for name, features in observations.get_scene(0, object_names).items():
        values = {feature: _replace_nan(value) for feature, value in features.items()}
        rows.append({"object": name, **values})
    rows = rows or [{}]
    rows[0] |= {
        "time": scene.get(TIME),
        FACTS: format_facts_cell(parse_scene_facts(scene)),
        CATEGORIES: format_categories_cell([observations]),
    }
    return rows


def _replace_nan(value: Any) -> Any:
    """Return an array as nested lists with None for NaN, which JSON lacks."""
    if not isinstance(value, np.ndarray):
        return value
    return np.where(np.isnan(value), np.array(None), value).tolist()
