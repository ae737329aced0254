"""Demonstrations, and the project's own file for them: an `.npz` with D4RL's flat keys."""

import dataclasses
import hashlib
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxgac.errors import InputError, check_name, check_range
from jaxgac.files import replacing

FORMAT_VERSION = 1
_REQUIRED = ("observations", "next_observations", "terminals", "timeouts")
_OPTIONAL = ("actions", "rewards", "qpos", "next_qpos")
_FLAGS = ("terminals", "timeouts")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Episodes laid end to end, one row per transition. `load_demos` builds and checks them."""

    observations: np.ndarray
    next_observations: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray
    actions: np.ndarray | None = None  # In the task's own units.
    rewards: np.ndarray | None = None  # For reports only. No method learns from them.
    qpos: np.ndarray | None = None  # Joint positions, from which images can be rendered.
    next_qpos: np.ndarray | None = None
    task: str | None = None
    source: str = "the given arrays"  # How messages name them.

    def __repr__(self) -> str:
        return f"Demonstrations({self.source}: {self.episodes} episodes, {self.transitions} transitions)"

    @property
    def starts(self) -> np.ndarray:
        """The first row of each episode."""
        return np.flatnonzero(np.append(True, (self.terminals | self.timeouts)[:-1]))

    @property
    def episodes(self) -> int:
        return len(self.starts)

    @property
    def transitions(self) -> int:
        return len(self.observations)

    @property
    def returns(self) -> np.ndarray | None:
        return None if self.rewards is None else np.add.reduceat(self.rewards, self.starts, dtype=np.float64)

    @property
    def return_mean(self) -> float | None:
        return None if (returns := self.returns) is None else float(returns.mean())

    def arrays(self) -> dict[str, np.ndarray]:
        return {key: array for key in _REQUIRED + _OPTIONAL if (array := getattr(self, key)) is not None}

    def select(self, episodes: list[int]) -> "Demonstrations":
        """Returns the episodes with these numbers, in this order."""
        each = np.split(np.arange(self.transitions), self.starts[1:])
        rows = np.concatenate([each[episode] for episode in episodes])
        arrays: dict[str, Any] = {key: array[rows] for key, array in self.arrays().items()}
        return dataclasses.replace(self, **arrays)

    def sha256(self) -> str:
        """A hash of all that a method can learn from."""
        digest = hashlib.sha256()
        for key, array in self.arrays().items():
            if key in (*_REQUIRED, "actions"):
                digest.update(f"{key}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def save(self, path: str | os.PathLike) -> None:
        contents: dict[str, Any] = {**self.arrays(), "format_version": FORMAT_VERSION}
        if self.task:
            contents["task"] = self.task
        with replacing(Path(path)) as file:
            np.savez_compressed(file, **contents)


def bundled_demos() -> dict[str, Path]:
    """The files that ship with the package, by task."""
    folder = Path(__file__).parent / "bundled"
    return {path.stem: path for path in sorted(folder.glob("*.npz"))}


DemoSource = str | os.PathLike | Mapping[str, Any] | Demonstrations


def load_demos(source: DemoSource, num_demos: int | None = None) -> Demonstrations:
    """Reads and checks demonstrations.

    Args:
        source: an `.npz` file, a dict of arrays with the same keys, or a task's name for its bundled ones.
        num_demos: keeps only so many episodes, from the first.
    """
    if isinstance(source, Demonstrations):
        demos = _checked({**source.arrays(), "task": source.task}, source.source)
    elif isinstance(source, Mapping):
        demos = _checked(source, Demonstrations.source)
    elif source in (bundled := bundled_demos()):
        demos = _checked(_read(bundled[str(source)]), f"the bundled {source} demonstrations")
    else:
        path = Path(source).expanduser()
        if not path.exists() and not path.suffix and len(path.parts) == 1:
            check_name("demonstration file or task", path.name, bundled)
        demos = _checked(_read(path), str(source))
    if num_demos is None:
        return demos
    check_range(f"num_demos, for {demos.source},", num_demos, 1, demos.episodes)
    return demos.select(list(range(num_demos)))


def _read(path: Path) -> dict[str, np.ndarray]:
    if not path.exists():
        raise InputError(f"The demonstration file {path} does not exist.")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .npz file. Save the arrays with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            known = (*_REQUIRED, *_OPTIONAL, "task", "format_version")
            # Other keys are only named, never read: they may hold pickles.
            return {key: archive[key] if key in known else np.empty(0) for key in archive.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _checked(contents: Mapping[str, Any], source: str) -> Demonstrations:
    version = np.asarray(contents.get("format_version", FORMAT_VERSION)).tolist()
    if version != FORMAT_VERSION:
        raise InputError(f"{source} has format version {version}, not {FORMAT_VERSION}. Upgrade jaxgac.")
    if missing := [key for key in _REQUIRED if contents.get(key) is None]:
        raise InputError(f"{source} lacks {', '.join(missing)}. It has: {', '.join(contents) or 'nothing'}.")
    arrays = {
        key: _column(key, contents[key], source)
        for key in _REQUIRED + _OPTIONAL
        if contents.get(key) is not None
    }
    shape = arrays["observations"].shape
    for key, array in arrays.items():
        if len(array) != shape[0] or (key == "next_observations" and array.shape != shape):
            raise InputError(f"In {source}, {key} has shape {array.shape} but observations has {shape}.")
    arrays["timeouts"][-1] |= ~arrays["terminals"][-1]  # A log that just stops was cut short.
    task = contents.get("task")
    return Demonstrations(**arrays, task=None if task is None else str(task), source=source)


def _column(key: str, values: Any, source: str) -> np.ndarray:
    try:
        array = np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"In {source}, {key} is not an array of numbers: {error}") from error
    scalars = key in (*_FLAGS, "rewards")
    if not array.size or not array.ndim or (scalars and array.size != len(array)):
        raise InputError(f"In {source}, {key} has shape {array.shape}. It needs one row for each transition.")
    rows = array.reshape(len(array), -1)
    bad = ~(np.isin(rows, (0, 1)) if key in _FLAGS else np.isfinite(rows))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        wanted = "0 or 1" if key in _FLAGS else "a finite number"
        raise InputError(f"In {source}, row {row} of {key} holds {rows[row, column]}. It must be {wanted}.")
    if scalars:
        return rows[:, 0].astype(bool) if key in _FLAGS else rows[:, 0]
    return rows if array.ndim == 1 else array
