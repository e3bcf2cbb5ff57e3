"""Checkpoints of an unfinished collection, from which it resumes after any interruption."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from affordance.data.atomic_write import create_write_error, replace_atomically
from affordance.data.locks import hold_lock_file
from affordance.data.log import Episode, Log
from affordance.data.scene import format_choices
from affordance.io import Journal, read_log, write_log
from affordance.io.standard.writing import WRITABLE_SUFFIXES
from planner.core.errors import DeepsymError

SETTINGS_FILE_NAME = ".settings"


class CheckpointStore:
    """The episodes collected so far, by index. Each is also a file in `OUTPUT_PATH.partial`.

    From `open` until `finish` or `abort`, a lock excludes other stores with the same output path.
    """

    def __init__(
        self,
        output_path: Path | None,
        settings: Mapping[str, Any],
        on_progress: Callable[[int], object],
    ) -> None:
        """Check that `output_path` can be used, without creating it.

        Args:
            output_path: The final log. With None, episodes are kept in memory only.
            settings: JSON values that must match to resume. They are not read before `open`.
            on_progress: Called with the interaction count.
        """
        self.output_path = output_path
        self.checkpoint_directory = None
        self.logs: dict[int, Log] = {}
        self.interaction_count = 0
        self._settings = settings
        self._on_progress = on_progress
        self._lock_path = None
        self._held_lock = ExitStack()
        self._owns_directory = False
        if not output_path:
            return
        self.checkpoint_directory = output_path.with_name(f"{output_path.name}.partial")
        self._lock_path = output_path.with_name(f".{output_path.name}.lock")
        if output_path.suffix.lower() not in WRITABLE_SUFFIXES:
            raise DeepsymError(
                f"cannot tell in which format to write {output_path}: "
                f"end its name in {format_choices(WRITABLE_SUFFIXES)}"
            )
        self._check_output_is_new()
        if self._lock_path.exists():
            # Rejects a second collector before it connects to the robot.
            self._acquire_lock().close()

    def open(self) -> None:
        """Lock the output, and create the checkpoint directory or load an existing one."""
        with self._acquire_lock() as lock:
            self._check_output_is_new()
            self._load_or_create_directory()
            self._held_lock = lock.pop_all()
            self._owns_directory = True

    def iterate_remaining_episodes(
        self, interactions: int, episode_length: int
    ) -> Iterator[tuple[int, int]]:
        """Yield the index and length of each next episode, until `interactions` are stored."""
        for index in count(max(self.logs, default=-1) + 1):
            if self.interaction_count >= interactions:
                return
            yield index, min(episode_length, interactions - self.interaction_count)

    def list_missing_episodes(
        self, interactions: int, episode_length: int
    ) -> list[tuple[int, int]]:
        """Return the index and length of each absent episode, for runs that finish out of order."""
        return [
            (index, min(episode_length, interactions - start))
            for index, start in enumerate(range(0, interactions, episode_length))
            if index not in self.logs
        ]

    def save_episode(self, index: int, log: Log) -> None:
        """Store the finished episode `index`, which is all of `log`."""
        self._write_episode(index, log)
        self._on_progress(self.interaction_count)

    def record_episode(
        self, index: int, prefixes: Iterator[Episode], use_journal: bool = True
    ) -> None:
        """Run an episode, and store all of its finished steps even if it raises.

        Args:
            index: The episode's index.
            prefixes: The episode after its first observation, and after each step.
            use_journal: Write each step at once, so that it survives if the process is killed.
        """
        episode = next(prefixes)
        journal_directory = self.checkpoint_directory if use_journal else None
        try:
            with ExitStack() as stack:
                journal = None
                if journal_directory:
                    journal_path = journal_directory / f"episode-{index:06}.jsonl"
                    journal = stack.enter_context(Journal(journal_path))
                    journal.start(episode.scenes[0])
                for episode in prefixes:
                    if journal:
                        journal.step(episode.actions[-1], episode.scenes[-1], episode.frames[-1])
                    self._on_progress(self.interaction_count + len(episode.actions))
        finally:
            if episode.actions:
                store_episode = self._add_episode if journal_directory else self._write_episode
                store_episode(index, Log.of([episode]))

    def join_logs(self) -> Log:
        return Log.join(self.logs[index] for index in sorted(self.logs))

    def abort(self) -> str:
        """Release the lock, and return a sentence that says what is kept."""
        with self._held_lock:
            if self.checkpoint_directory and self.interaction_count:
                return (
                    f"{self.interaction_count} interactions are kept in "
                    f"{self.checkpoint_directory}, and the same command resumes"
                )
            if self.checkpoint_directory and self._owns_directory:
                shutil.rmtree(self.checkpoint_directory)
            return f"It had collected {self.interaction_count} interactions"

    def finish(self) -> Log:
        """Write the whole log, delete the checkpoints, release the lock, and return the log."""
        with self._held_lock:
            log = self.join_logs()
            if self.output_path and self.checkpoint_directory:
                try:
                    self._check_output_is_new()
                    write_log(log, self.output_path)
                except DeepsymError as error:
                    raise type(error)(f"{error}. {self.abort()}") from error
                shutil.rmtree(self.checkpoint_directory)
            return log

    def _acquire_lock(self) -> ExitStack:
        """Return a stack that holds the lock on `output_path` until it is closed."""
        lock = ExitStack()
        if self.output_path and self._lock_path:
            try:
                self._lock_path.parent.mkdir(parents=True, exist_ok=True)
                lock.enter_context(hold_lock_file(self._lock_path))
            except BlockingIOError as error:
                raise DeepsymError(
                    f"another collector is writing {self.output_path}: "
                    "wait until it ends, or choose another name"
                ) from error
            except OSError as error:
                raise create_write_error(self.output_path, error) from error
        return lock

    def _load_or_create_directory(self) -> None:
        directory = self.checkpoint_directory
        if directory and directory.exists():
            self._check_settings(directory)
            for path in sorted(directory.glob("episode-*")):
                self._load_episode(path)
        elif directory:
            with replace_atomically(directory) as temporary_directory:
                temporary_directory.mkdir()
                (temporary_directory / SETTINGS_FILE_NAME).write_text(json.dumps(self._settings))
        self._on_progress(self.interaction_count)

    def _load_episode(self, path: Path) -> None:
        """Add the episode in `path`, or delete the file if it has no interaction."""
        if path.suffix == ".jsonl":
            Journal(path, resume=True).close()  # Drops a truncated last line.
        log = read_log(path) if path.stat().st_size else None
        if log is not None and any(log.actions):
            self._add_episode(int(path.stem.removeprefix("episode-")), log)
        else:
            path.unlink()

    def _write_episode(self, index: int, log: Log) -> None:
        if self.checkpoint_directory:
            write_log(log, self.checkpoint_directory / f"episode-{index:06}.parquet")
        self._add_episode(index, log)

    def _add_episode(self, index: int, log: Log) -> None:
        self.logs[index] = log
        self.interaction_count += sum(action is not None for action in log.actions)

    def _check_output_is_new(self) -> None:
        if self.output_path and self.output_path.exists():
            raise DeepsymError(
                f"{self.output_path} exists and is kept as it is: "
                "choose another name, or move it away"
            )

    def _check_settings(self, directory: Path) -> None:
        try:
            stored_settings = dict(json.loads((directory / SETTINGS_FILE_NAME).read_text()))
        except (OSError, ValueError, TypeError) as error:
            raise DeepsymError(
                f"{directory} is in the way, and is no unfinished collection: move it away"
            ) from error
        mismatches = [
            f"{key}={stored_settings.get(key)!r}"
            for key, value in self._settings.items()
            if stored_settings.get(key) != value
        ]
        if mismatches:
            raise DeepsymError(
                f"{directory} holds an unfinished collection with {format_choices(mismatches)}. "
                "Use the same settings to resume it, or choose another name for the log"
            )
