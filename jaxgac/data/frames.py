"""Images for a replay buffer. Each frame is stored once, as uint8, and stacks are rebuilt when they are read.

In such a buffer's transitions, an observation is the running numbers of its frames in its own environment. In
a sample it is their addresses in the whole ring.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxgac.types import Array, Transition

COLOURS = 3


class Frames(NamedTuple):
    ring: Array  # [slots, environments, colours, height, width]
    added: Array  # [environments], overwritten frames included.

    @classmethod
    def empty(cls, row: Transition, rows: int, episode_length: int) -> "Frames":
        """Makes room for `rows` steps and, if episodes run their full length, for their first frames."""
        num_envs, channels, *size = row.observation.shape
        slots = rows + rows // episode_length + channels // COLOURS + 1
        return cls(jnp.zeros((slots, num_envs, COLOURS, *size), jnp.uint8), jnp.zeros(num_envs, jnp.int32))

    @classmethod
    def of(cls, episodes: Transition) -> tuple["Frames", Transition]:
        """From NumPy arrays. Whole stacks are kept where one does not follow from the step before."""
        count, channels, *size = episodes.observation.shape
        depth = channels // COLOURS
        before, after = (
            x.reshape(count, depth, COLOURS, *size) for x in (episodes.observation, episodes.next_observation)
        )
        frames: list[Any] = []
        numbers: Any = np.zeros((2, count, depth), np.int32)
        for index in range(count):
            if not (index and np.array_equal(before[index], after[index - 1])):
                frames.extend(before[index])
            numbers[0, index] = np.arange(len(frames) - depth, len(frames))
            frames.extend(after[index, -1 if np.array_equal(after[index, :-1], before[index, 1:]) else 0 :])
            numbers[1, index] = np.arange(len(frames) - depth, len(frames))
        stored = cls(np.stack(frames)[:, None], np.array([len(frames)], np.int32))  # type: ignore[arg-type]
        return stored, episodes._replace(observation=numbers[0], next_observation=numbers[1])

    def add(self, row: Transition) -> tuple["Frames", Transition]:
        """Stores what is new in one transition from each environment, and returns them with frame numbers."""
        slots, envs, first = len(self.ring), jnp.arange(len(self.added)), row.step == 0
        newest = self.added + first
        ring = self.ring.at[jnp.where(first, self.added % slots, slots), envs].set(
            row.observation[:, -COLOURS:], mode="drop"
        )
        ring = ring.at[newest % slots, envs].set(row.next_observation[:, -COLOURS:])
        # An episode's first stacks repeat its first frame.
        ages = jnp.minimum(jnp.arange(row.observation.shape[1] // COLOURS, -1, -1), row.step[:, None] + 1)
        numbers = (newest[:, None] - ages).astype(jnp.int32)
        return Frames(ring, newest + 1), row._replace(
            observation=numbers[:, :-1], next_observation=numbers[:, 1:]
        )

    def holds(self, steps: Transition) -> Array:
        """Whether none of the frames of [rows, environments] transitions has been overwritten."""
        return steps.observation[..., 0] >= self.added - len(self.ring)

    def address(self, steps: Transition, env: Array) -> Transition:
        def addressed(numbers: Array) -> Array:
            return numbers % len(self.ring) * len(self.added) + env[..., None]

        return steps._replace(
            observation=addressed(steps.observation), next_observation=addressed(steps.next_observation)
        )

    def images(self, addresses: Array) -> Array:
        """[..., frames] -> [..., frames * colours, height, width]."""
        size = self.ring.shape[-2:]
        frames = jnp.take(self.ring.reshape(-1, COLOURS, *size), addresses, 0, mode="clip")
        return frames.reshape(*addresses.shape[:-1], addresses.shape[-1] * COLOURS, *size)
