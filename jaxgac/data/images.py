"""Demonstrations as the images that a run's camera gives."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.frames import COLOURS
from jaxgac.errors import InputError
from jaxgac.machine import check_memory
from jaxgac.types import EnvSpec


def rendered(
    demos: Demonstrations, draw: Callable[[np.ndarray], np.ndarray], spec: EnvSpec, repeat: int
) -> Demonstrations:
    """Draws every `repeat`th step from its joint positions. Actions between are averaged, and rewards added.

    Nothing of the state is kept.
    """
    if demos.qpos is None or demos.next_qpos is None:
        raise InputError(
            f"{demos.source} has neither images nor the joint positions (qpos, next_qpos) to draw them from."
        )
    first = np.concatenate([rows[::repeat] for rows in demos.episode_rows()])
    last = np.append(first[1:], demos.transitions) - 1
    check_memory(4 * len(first) * spec.observation_size, f"Drawing {demos.source}", "Use fewer episodes.")
    after = draw(demos.next_qpos[last])
    before, begins = np.roll(after, 1, 0), np.isin(first, demos.starts)
    before[begins] = draw(demos.qpos[demos.starts])
    actions, rewards = (
        None if x is None else np.add.reduceat(x, first) for x in (demos.actions, demos.rewards)
    )
    frames = dataclasses.replace(
        demos,
        observations=before,
        next_observations=after,
        terminals=demos.terminals[last],
        timeouts=demos.timeouts[last],
        actions=None if actions is None else actions / (last + 1 - first).astype(np.float32)[:, None],
        rewards=rewards,
        qpos=None,
        next_qpos=None,
        layout=(),
        action_repeat=str(repeat),
    )
    return fit_images(frames, spec)


def fit_images(demos: Demonstrations, spec: EnvSpec) -> Demonstrations:
    """Puts the colours first and stacks frames as the task does. Another size of image is refused."""
    assert spec.image
    if demos.observations.shape[1:] == spec.image and demos.observations.dtype == np.uint8:
        return demos
    stacks: list[Any] = [demos.observations, demos.next_observations]
    shape, (channels, *size) = stacks[0].shape[1:], spec.image
    if stacks[0].dtype != np.uint8 or len(shape) != 3:
        raise InputError(
            f"The observations in {demos.source} are {stacks[0].dtype} of shape {shape}. "
            f"Give uint8 images from 0 to 255, of shape {spec.image} or {(*size, COLOURS)}."
        )
    if shape[1:] != tuple(size) and (shape[:2] == tuple(size) or shape[2] < shape[0]):
        stacks = [np.moveaxis(x, -1, 1) for x in stacks]
    own, height, width = stacks[0].shape[1:]
    if [height, width] != size or own % COLOURS:
        raise InputError(
            f"The images in {demos.source} are {height} x {width} with {own} channels, and this run's are "
            f"{size[0]} x {size[1]} in RGB. pixels.size sets that."
        )
    if own >= channels:
        before, after = (np.ascontiguousarray(x[:, -channels:]) for x in stacks)
    else:
        rows, start = np.arange(demos.transitions), np.repeat(demos.starts, demos.lengths)
        earlier = np.maximum(rows[:, None] - np.arange(channels // COLOURS)[::-1], start[:, None])
        before = stacks[0][:, -COLOURS:][earlier].reshape(-1, *spec.image)
        after = np.concatenate([before[:, COLOURS:], stacks[1][:, -COLOURS:]], 1)
    return dataclasses.replace(demos, observations=before, next_observations=after)
