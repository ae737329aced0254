"""Fits demonstrations to a task, in the form in which learners sample them."""

import logging
from typing import Any

import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.replay import Replay
from jaxgac.errors import InputError
from jaxgac.types import EnvSpec, Transition

logger = logging.getLogger(__name__)


def check_fit(demos: Demonstrations, task: str, spec: EnvSpec) -> None:
    """Refuses demonstrations whose shapes or action range are not the task's."""
    for name, array, size in (
        ("observations", demos.observations, spec.observation_size),
        ("actions", demos.actions, spec.action_size),
    ):
        if array is not None and array.shape[1:] != (size,):
            raise InputError(
                f"The {name} in {demos.source} have shape {array.shape[1:]}, but {task} needs {(size,)}."
            )
    if demos.actions is not None and (outside := np.abs(spec.from_task_units(demos.actions)) > 1.0001).any():
        row, column = np.argwhere(outside)[0]
        raise InputError(
            f"In {demos.source}, action {column} of row {row} is {demos.actions[row, column]:g}, outside "
            f"{task}'s bounds [{spec.action_low[column]:g}, {spec.action_high[column]:g}]. "
            "Give actions in the task's own units."
        )
    if demos.task not in (None, task):
        logger.warning("Note: %s came from %s, and this run is on %s.", demos.source, demos.task, task)


def logged_transitions(demos: Demonstrations, actions: np.ndarray) -> Transition:
    """The demonstrations as [N, ...] NumPy arrays, without their rewards."""
    rows = np.arange(demos.transitions, dtype=np.int32)
    lengths = np.diff(demos.starts, append=demos.transitions)
    # Where rows were dropped from an episode, no window of successive steps may bridge the gap.
    joined = np.isclose(demos.next_observations[:-1], demos.observations[1:], 1e-4, 1e-6).all(1)
    columns: dict[str, Any] = {
        "observation": demos.observations,
        "action": actions,
        "next_observation": demos.next_observations,
        "terminated": demos.terminals,
        "truncated": demos.timeouts | (np.append(~joined, True) & ~demos.terminals),
        "step": rows - np.repeat(rows[demos.starts], lengths),
    }
    return Transition(**columns, reward=None)


def expert_replay(demos: Demonstrations, spec: EnvSpec) -> Replay:
    """Stores demonstrations as the learner's own steps are, with actions in [-1, 1], or zeros if unknown."""
    if demos.actions is None:
        actions = np.zeros((demos.transitions, spec.action_size), np.float32)
    else:
        actions = np.clip(spec.from_task_units(demos.actions), -1, 1)
    return Replay.of(logged_transitions(demos, actions))
