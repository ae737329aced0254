"""Fits demonstrations to a task, in the form in which learners sample them."""

from typing import Any

import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.editing import pick_columns
from jaxgac.data.replay import Replay
from jaxgac.errors import InputError
from jaxgac.types import EnvSpec, Transition


def fit_to_task(demos: Demonstrations, task: str, spec: EnvSpec) -> Demonstrations:
    """Puts an observation's named parts in the task's order, and refuses what cannot be the task's."""
    names = list(dict(spec.observation_layout))
    if demos.layout != spec.observation_layout and set(names) <= set(dict(demos.layout)):
        demos = pick_columns(demos, {"obs": names})
    if not demos.discrete and demos.observations.shape[1:] != spec.observation_shape:
        advice = (
            "--columns chooses and orders their entries."
            if demos.observations.ndim == 2
            else "For images, add --obs=pixels."
        )
        raise InputError(
            f"The observations in {demos.source} have shape {demos.observations.shape[1:]}, but {task} needs "
            f"{spec.observation_shape}. {advice}"
        )
    check_actions(demos, task, spec)
    return demos


def check_actions(demos: Demonstrations, task: str, spec: EnvSpec) -> None:
    if demos.actions is None:
        return
    if demos.discrete:
        raise InputError(
            f"The actions in {demos.source} are discrete (whole numbers in one column), and jaxgac needs "
            "continuous ones. If they are amounts, save them as floats in an .npz file."
        )
    if (shape := demos.actions.shape[1:]) != (spec.action_size,):
        raise InputError(
            f"The actions in {demos.source} have shape {shape}, but {task} needs {(spec.action_size,)}. "
            "--columns chooses and orders their entries."
        )
    if (outside := np.abs(spec.from_task_units(demos.actions)) > 1.0001).any():
        row, column = np.argwhere(outside)[0]
        raise InputError(
            f"In {demos.source}, action {column} of row {row} is {demos.actions[row, column]:g}, outside "
            f"{task}'s bounds [{spec.action_low[column]:g}, {spec.action_high[column]:g}]. "
            "Give actions in the task's own units."
        )


def remarks(demos: Demonstrations, task: str, backend: str, spec: EnvSpec) -> list[str]:
    """What a user should know before a run learns from `demos`."""
    found = list(demos.notes)
    for key, ours in (
        {"task": task, "backend": backend} | ({} if spec.image else {"action_repeat": "1"})
    ).items():
        if (theirs := getattr(demos, key)) not in (None, ours):
            found.append(f"The {key} of {demos.source} was {theirs}, and this run's is {ours}.")
    if demos.layout and len(spec.observation_layout) > 1 and demos.layout != spec.observation_layout:
        found.append(
            f"The observation's parts are {dict(demos.layout)}, not {dict(spec.observation_layout)}."
        )
    if demos.terminals.any() and not spec.terminates:
        found.append(f"{task} ends only by its time limit, so the terminals in {demos.source} count as that.")
    return found


def logged_transitions(demos: Demonstrations, actions: np.ndarray | None) -> Transition:
    """The demonstrations as [N, ...] NumPy arrays, without their rewards."""
    rows = np.arange(demos.transitions, dtype=np.int32)
    # Where rows were dropped from an episode, no window of successive steps may bridge the gap.
    reached, following = demos.next_observations[:-1], demos.observations[1:]
    same = reached == following if reached.dtype == np.uint8 else np.isclose(reached, following, 1e-4, 1e-6)
    joined = same.all(tuple(range(1, same.ndim)))
    columns: dict[str, Any] = {
        "observation": demos.observations,
        "action": actions,
        "next_observation": demos.next_observations,
        "terminated": demos.terminals,
        "truncated": demos.timeouts | (np.append(~joined, True) & ~demos.terminals),
        "step": rows - np.repeat(rows[demos.starts], demos.lengths),
    }
    return Transition(**columns, reward=None)


def expert_replay(demos: Demonstrations, spec: EnvSpec) -> Replay:
    """Stores demonstrations as the learner's own steps are, with actions in [-1, 1], or zeros if unknown."""
    if demos.actions is None:
        actions = np.zeros((demos.transitions, spec.action_size), np.float32)
    else:
        actions = np.clip(spec.from_task_units(demos.actions), -1, 1)
    steps = logged_transitions(demos, actions)
    if not spec.terminates:
        steps = steps._replace(
            terminated=steps.terminated & False, truncated=steps.truncated | steps.terminated
        )
    return Replay.of(steps)
