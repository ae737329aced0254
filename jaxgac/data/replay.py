"""A replay buffer on the device. It holds raw observations, and demonstrations are stored in one too."""

from typing import NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.data.frames import Frames
from jaxgac.types import Array, Batch, Key, Transition, Window, select

_STARTS = 1024  # First transitions kept, over all environments.
Pair = TypeVar("Pair", Transition, Batch)


class Replay(NamedTuple):
    """A ring of rows, each with one transition from every environment.

    With `frames`, the observations of a sample are addresses, and `with_images` looks them up.
    """

    transitions: Transition  # [rows, environments, ...]
    added: Array  # Rows added so far, overwritten ones included.
    starts: Transition  # Each environment's own ring of first transitions.
    starts_added: Array  # [environments]
    frames: Frames | None = None

    @classmethod
    def empty(cls, row: Transition, capacity: int, episode_length: int = 1) -> "Replay":
        """Makes room for `capacity` transitions, in rows that are shaped like `row`.

        Images need a frame more for each episode, so where episodes are shorter than `episode_length`, a few
        fewer transitions are kept.
        """
        (num_envs,), frames, row = row.step.shape, None, row._replace(failed=None)
        if row.observation.dtype == np.uint8:
            frames = Frames.empty(row, -(-capacity // num_envs), episode_length)
            row = jax.eval_shape(Frames.add, frames, row)[1]

        def ring(size: int) -> Transition:
            return jax.tree.map(lambda x: jnp.zeros((-(-size // num_envs), *x.shape), x.dtype), row)

        return cls(
            ring(capacity), jnp.zeros((), jnp.int32), ring(_STARTS), jnp.zeros(num_envs, jnp.int32), frames
        )

    @classmethod
    def of(cls, episodes: Transition) -> "Replay":
        """Holds finished episodes, given end to end as [N, ...] NumPy arrays."""
        starts, episodes = np.flatnonzero(episodes.step == 0), episodes._replace(failed=None)
        frames, episodes = Frames.of(episodes) if episodes.observation.dtype == np.uint8 else (None, episodes)
        return jax.device_put(
            cls(
                transitions=jax.tree.map(lambda x: x[:, None], episodes),
                added=np.array(len(episodes.step), np.int32),  # type: ignore[arg-type]
                starts=jax.tree.map(lambda x: x[starts, None], episodes),
                starts_added=np.array([len(starts)], np.int32),  # type: ignore[arg-type]
                frames=frames,
            )
        )

    def add(self, row: Transition) -> "Replay":
        """Stores one transition from each environment, over the oldest row once the ring is full.

        In place of one that failed, the step before it is stored again, and both count as cut short.
        """
        rows, num_envs = self.transitions.step.shape
        transitions, failed, row = self.transitions, row.failed, row._replace(failed=None)
        slots, first = len(self.starts.step), row.step == 0
        frames, row = self.frames.add(row) if self.frames else (None, row)
        if failed is not None:
            last = (self.added - 1) % rows

            def mend(_: Array, carry: tuple[Transition, Array]) -> tuple[Transition, Array]:
                before = jax.tree.map(lambda ring: ring[last], self.transitions)
                cut = failed & ~before.terminated
                return select(failed, before._replace(truncated=before.truncated | cut), carry[0]), cut

            # Outside a loop, XLA fuses this read into the writes below, and then copies the whole buffer.
            row, cut = jax.lax.fori_loop(0, failed.any().astype(jnp.int32), mend, (row, failed))
            transitions = transitions._replace(truncated=transitions.truncated.at[last].max(cut))
            first &= ~failed
        slot = jnp.where(first, self.starts_added % slots, slots), jnp.arange(num_envs)
        return Replay(
            transitions=jax.tree.map(lambda ring, x: ring.at[self.added % rows].set(x), transitions, row),
            added=self.added + 1,
            starts=jax.tree.map(lambda ring, x: ring.at[slot].set(x, mode="drop"), self.starts, row),
            starts_added=self.starts_added + first,
            frames=frames,
        )

    def sample(self, key: Key, size: int, length: int = 1, recent: int | None = None) -> Window:
        """Draws `size` windows of `length` steps, evenly over all transitions or the `recent` newest."""
        rows, num_envs = self.transitions.step.shape
        reach = jnp.minimum(self.added, rows if recent is None else min(rows, -(-recent // num_envs)))
        if self.frames:
            reach = jnp.minimum(reach, self.frames.holds(self.transitions).sum(0).min())
        age, env = jnp.divmod(_draws(key, size, 1) % (reach * num_envs), num_envs)
        row = self.added - 1 - age + jnp.arange(length)
        transitions = self._at(self.transitions, row % rows, env)
        ended = transitions.terminated | transitions.truncated
        return Window(transitions, (row < self.added) & (jnp.cumsum(ended, 1) - ended == 0))

    def latest(self, rows: int) -> Transition:
        """The newest rows, oldest first."""
        chosen = (self.added - rows + jnp.arange(rows)) % len(self.transitions.step)
        return jax.tree.map(lambda ring: ring[chosen], self.transitions)

    def sample_starts(self, key: Key, size: int) -> Transition:
        """Draws first transitions of recent episodes."""
        slots, num_envs = self.starts.step.shape
        turn, env = jnp.divmod(_draws(key, size), num_envs)
        kept = jnp.clip(self.starts_added[env], 1, slots)
        if not self.frames:
            return self._at(self.starts, turn % kept, env)
        age = turn % jnp.clip(self.frames.holds(self.starts).sum(0)[env], 1, kept)
        return self._at(self.starts, (self.starts_added[env] - 1 - age) % slots, env)

    def with_images(self, sample: Pair) -> Pair:
        if not (frames := self.frames):
            return sample
        return sample._replace(
            observation=frames.images(sample.observation),
            next_observation=frames.images(sample.next_observation),
        )

    def _at(self, rings: Transition, row: Array, env: Array) -> Transition:
        steps = jax.tree.map(lambda ring: ring[row, env], rings)
        return self.frames.address(steps, env) if self.frames else steps


def _draws(key: Key, *shape: int) -> Array:
    """31 random bits each. Their remainders are near enough to even, for a third of `randint`'s work."""
    return (jax.random.bits(key, shape, jnp.uint32) >> 1).astype(jnp.int32)


def n_step_batch(window: Window, rewards: Array | None, discount: float) -> Batch:
    """Sums each window's [B, n] `rewards` up to its last valid step, from which the agent bootstraps.

    Only a true terminal stops the bootstrap; a time limit does not. Without rewards, the sums are zero.
    """
    rewards = jnp.zeros(window.valid.shape) if rewards is None else rewards
    chex.assert_equal_shape([window.valid, rewards])
    size, length = rewards.shape
    steps = window.valid.sum(1)
    first, last = window.at(0), jax.tree.map(lambda x: x[jnp.arange(size), steps - 1], window.transitions)
    powers = jnp.asarray(discount ** np.arange(length + 1), rewards.dtype)
    return Batch(
        observation=first.observation,
        action=first.action,
        reward=jnp.where(window.valid, powers[:-1] * rewards, 0).sum(1),
        discount=jnp.where(last.terminated, 0, powers[steps]),
        next_observation=last.next_observation,
    )
