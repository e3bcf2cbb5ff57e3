"""The model directory: a manifest, and a JSON file and a safetensors file for each part."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import safetensors.numpy

from affordance.data.atomic_write import create_write_error, sync_directory
from affordance.data.locks import lock_directory
from deepsym.storage.codec import DECODING_ERRORS
from deepsym.storage.migrations import get_codec
from planner.core.errors import DeepsymError

FORMAT = 2
MANIFEST = "model.json"
_FORMAT_KEY = "deepsym model format"
_STAGED_PREFIX = ".deepsym-staged-"
"""Marks a file of a save in progress.

After a crash, the manifest's checksum tells whether it is part of the model.
"""
Record = TypeVar("Record")


@dataclass(frozen=True)
class ModelDirectory:
    """A saved model, whose parts are read when they are first needed."""

    path: Path
    checksums: Mapping[str, str]
    format_version: int

    @classmethod
    def open(cls, given_path: str | os.PathLike[str]) -> "ModelDirectory":
        path = Path(given_path).expanduser().absolute()
        if not (path / MANIFEST).is_file():
            raise DeepsymError(
                f"{given_path} is not a model directory: it has no {MANIFEST}. "
                "`deepsym learn` makes one"
            )
        with lock_directory(path, shared=True):
            return cls._open_locked(path, given_path)

    @classmethod
    def _open_locked(cls, path: Path, given_path: str | os.PathLike[str]) -> "ModelDirectory":
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            if manifest[_FORMAT_KEY] > FORMAT:
                raise DeepsymError(
                    f"{given_path} has model format {manifest[_FORMAT_KEY]}, and this deepsym "
                    "reads formats up "
                    f"to {FORMAT}. Upgrade deepsym, or learn the model again"
                )
            opened = cls(path, dict(manifest["sha256"]), manifest[_FORMAT_KEY])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise _create_corruption_error(
                path / MANIFEST, f"it is not a model's manifest: {error}"
            ) from error
        for name in opened.checksums:
            opened._read_verified_bytes(name)
        return opened

    def read(self, part: str, record: type[Record]) -> Record:
        try:
            arrays = safetensors.numpy.load(self._read_verified_bytes(f"{part}.safetensors"))
            return get_codec(self.format_version).decode(
                self._read_verified_bytes(f"{part}.json"), arrays, record
            )
        except (*DECODING_ERRORS, safetensors.SafetensorError) as error:
            raise _create_corruption_error(
                self.path / f"{part}.json", f"it does not fit the format: {error}"
            ) from error

    def _read_verified_bytes(self, name: str) -> bytes:
        file = self.path / Path(name).name
        # The staged file comes first, because a concurrent save renames it to `file`.
        for candidate in (_get_staged_path(self.path, file.name), file):
            with suppress(FileNotFoundError, IsADirectoryError):
                content = candidate.read_bytes()
                if hashlib.sha256(content).hexdigest() == self.checksums.get(name):
                    return content
        if not file.is_file():
            raise _create_corruption_error(file, "it is missing")
        with suppress(OSError, ValueError, KeyError, TypeError):
            if json.loads((self.path / MANIFEST).read_bytes())["sha256"] != self.checksums:
                raise DeepsymError(
                    f"the model in {self.path} was replaced after it was loaded: load it again"
                )
        raise _create_corruption_error(file, f"it is not the file that {MANIFEST} lists")


def check_target(given_path: str | os.PathLike[str]) -> None:
    """Refuse to save over anything but a model of a format that we know, or an empty directory."""
    path = Path(given_path).expanduser()
    is_empty = path.is_dir() and all(
        entry.name.startswith(_STAGED_PREFIX) for entry in path.iterdir()
    )
    if path.exists() and not is_empty:
        try:
            is_supported = json.loads((path / MANIFEST).read_bytes())[_FORMAT_KEY] <= FORMAT
        except (OSError, ValueError, KeyError, TypeError):
            is_supported = False
        if not is_supported:
            raise DeepsymError(
                f"{given_path} exists and is not a model that this deepsym can replace: choose "
                "another name"
            )


def save_model(given_path: str | os.PathLike[str], parts: Mapping[str, object]) -> None:
    """Replace the model in one step.

    The directory itself, and any other file in it, is left untouched.
    """
    check_target(given_path)
    files = {}
    for part, record in parts.items():
        text, arrays = get_codec(FORMAT).encode(record)
        files[f"{part}.json"] = text.encode()
        files[f"{part}.safetensors"] = safetensors.numpy.save(arrays)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[MANIFEST] = json.dumps({_FORMAT_KEY: FORMAT, "sha256": checksums}, indent=2).encode()
    directory = Path(given_path).expanduser().resolve()
    is_new = not directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(directory):
            _resolve_staged_files(directory)
            try:
                _commit_files(directory, files)
            finally:
                _resolve_staged_files(directory)
    except OSError as error:
        raise create_write_error(given_path, error) from error
    finally:
        if is_new:
            with suppress(OSError):
                directory.rmdir()  # Succeeds only if nothing was saved.


def _commit_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Stage `files` under hidden names, then switch to the new model by renaming its manifest."""
    for name, content in files.items():
        with _get_staged_path(directory, name).open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    sync_directory(directory)
    _get_staged_path(directory, MANIFEST).replace(directory / MANIFEST)
    sync_directory(directory)


def _resolve_staged_files(directory: Path) -> None:
    """Give each staged file that the manifest lists its final name, and delete the others."""
    manifest_path = directory / MANIFEST
    checksums = (
        json.loads(manifest_path.read_bytes()).get("sha256", {}) if manifest_path.exists() else {}
    )
    for staged_path in sorted(directory.glob(f"{_STAGED_PREFIX}*")):
        name = staged_path.name.removeprefix(_STAGED_PREFIX)
        if hashlib.sha256(staged_path.read_bytes()).hexdigest() == checksums.get(name):
            staged_path.replace(directory / name)
        else:
            staged_path.unlink()


def _get_staged_path(directory: Path, name: str) -> Path:
    return directory / f"{_STAGED_PREFIX}{name}"


def _create_corruption_error(file: Path, cause: str) -> DeepsymError:
    return DeepsymError(
        f"the model is damaged at {file}: {cause}. Restore the directory, or learn the model again"
    )
