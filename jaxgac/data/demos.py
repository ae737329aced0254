"""Demonstrations, and the project's own file for them: an `.npz` with D4RL's flat keys."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxgac.files import replacing
from jaxgac.types import Layout

FORMAT_VERSION = 1
_REQUIRED = ("observations", "next_observations", "terminals", "timeouts")
ORIGIN = ("task", "backend", "action_repeat", "renderer")
_OPTIONAL = ("actions", "rewards", "qpos", "next_qpos")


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
    backend: str | None = None
    action_repeat: str | None = None
    renderer: str | None = None
    format: str = "arrays"  # The layout in which they were found.
    layout: Layout = ()  # Of the observation, if it came in named parts.
    discrete: bool = False  # Whether the actions are choices by number.
    episode_returns: np.ndarray | None = None  # Where they count steps that were dropped.
    dropped: int = 0  # Steps whose next observation was not logged.
    notes: tuple[str, ...] = ()  # What was left out or assumed.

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
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=self.transitions)

    @property
    def returns(self) -> np.ndarray | None:
        if self.rewards is None or self.episode_returns is not None:
            return self.episode_returns
        return np.add.reduceat(self.rewards, self.starts, dtype=np.float64)

    @property
    def return_mean(self) -> float | None:
        return None if (returns := self.returns) is None else float(returns.mean())

    def arrays(self) -> dict[str, np.ndarray]:
        return {key: array for key in _REQUIRED + _OPTIONAL if (array := getattr(self, key)) is not None}

    def episode_rows(self) -> list[np.ndarray]:
        return np.split(np.arange(self.transitions), self.starts[1:])

    def take(self, rows: np.ndarray) -> "Demonstrations":
        arrays: dict[str, Any] = {key: array[rows] for key, array in self.arrays().items()}
        return dataclasses.replace(self, **arrays, episode_returns=None, dropped=0)

    def select(self, episodes: list[int]) -> "Demonstrations":
        """Returns the episodes with these numbers, in this order."""
        each, returns = self.episode_rows(), self.episode_returns
        chosen = self.take(np.concatenate([each[episode] for episode in episodes]))
        return chosen if returns is None else dataclasses.replace(chosen, episode_returns=returns[episodes])

    def sha256(self, *more: str) -> str:
        """A hash of all that a method can learn from, and of `more` arrays."""
        digest = hashlib.sha256()
        for key, array in self.arrays().items():
            if key in (*_REQUIRED, "actions", *more):
                digest.update(f"{key}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def save(self, path: str | os.PathLike) -> None:
        contents: dict[str, Any] = {**self.arrays(), "format_version": FORMAT_VERSION}
        contents |= {key: value for key in ORIGIN if (value := getattr(self, key))}
        if self.episode_returns is not None:
            contents["episode_returns"] = self.episode_returns
        if self.layout:
            contents["part_names"], contents["part_sizes"] = zip(*self.layout, strict=True)
        if self.discrete and self.actions is not None:
            contents["actions"] = self.actions.astype(int)
        with replacing(Path(path)) as file:
            np.savez_compressed(file, **contents)


def bundled_demos() -> dict[str, Path]:
    """The files that ship with the package, by task."""
    folder = Path(__file__).parent / "bundled"
    return {path.stem: path for path in sorted(folder.glob("*.npz"))}
