"""What the loop draws from its stores, for the agent and for the reward learner."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgac.data.replay import Replay, n_step_batch
from jaxgac.parallel import DeviceSource
from jaxgac.training.methods import Learner, Model
from jaxgac.training.settings import Settings
from jaxgac.types import Array, Batch, Key, Source, Transition, Window


class SeenSource(NamedTuple):
    """A store whose samples come out standardised or, if they are images, shifted at random and encoded."""

    store: Replay
    learner: Learner
    model: Model

    def sample(self, key: Key, size: int, length: int = 1, recent: int | None = None) -> Window:
        window = self.store.sample(key, size, length, recent)
        return window._replace(transitions=self._seen(window.transitions, key))

    def sample_starts(self, key: Key, size: int) -> Transition:
        return self._seen(self.store.sample_starts(key, size), key)

    def _seen(self, steps: Transition, key: Key) -> Transition:
        return self.learner.see_steps(self.model, self.store.with_images(steps), jax.random.fold_in(key, 1))


class Sampler(NamedTuple):
    """Under a mapped axis, it draws this device's share."""

    settings: Settings
    learner: Learner
    model: Model
    replay: Replay
    demos: Replay | None
    axis_name: str | None

    def seen(self, store: Any) -> SeenSource:
        return SeenSource(store, self.learner, self.model)

    def source(self, store: Replay | None) -> Source:
        return DeviceSource(self.seen(store), self.axis_name)

    def latest(self) -> Transition:
        raw = self.replay.latest(self.settings.iterations(self.settings.loop.every))
        steps = self.learner.see_steps(self.model, raw)
        return steps._replace(reward=self._rewards(steps))

    def batch(self, key: Key, infer: Callable | None = None) -> Batch:
        own, *shown = (
            self.source(store).sample(key, size, self.settings.agent.n_step)
            for store, key, size in self._parts(key)
        )
        if shown and infer:  # Of a window's actions only the first is read, where the reward reads none.
            actions = shown[0].transitions.action.at[:, 0].set(jnp.clip(infer(shown[0].at(0)), -1, 1))
            shown = [shown[0]._replace(transitions=shown[0].transitions._replace(action=actions))]
        window = _joined([own, *shown])
        return n_step_batch(window, self._rewards(window.transitions), self.settings.agent.discount)

    def image_batch(self, key: Key) -> tuple[Batch, Callable[[Array], Array] | None]:
        """Returns a batch of images and, for a learned reward, the `pay` of `Agent.update`.

        Each step of a window is paid as its first is, whose image the agent has to encode anyway.
        """
        agent, parts = self.settings.agent, []
        for store, own_key, size in self._parts(key):
            window = DeviceSource(store, self.axis_name).sample(own_key, size, agent.n_step)
            ends = n_step_batch(window, window.transitions.reward, agent.discount)
            parts.append((window, store.with_images(ends), store.with_images(window.at(0)).next_observation))
        window, batch, second = _joined(parts)

        def pay(first: Array) -> Array:
            # This encoding is compiled away unless the reward reads it.
            reached = self.learner.see(self.model, second, jax.random.fold_in(key, 1))
            held = window.transitions._replace(
                observation=first[:, None], action=batch.action[:, None], next_observation=reached[:, None]
            )
            rewards = jnp.broadcast_to(self._rewards(held), window.valid.shape)
            return n_step_batch(window, rewards, agent.discount).reward

        return batch, pay if self.learner.reward else None

    def _parts(self, key: Key) -> list[tuple[Replay, Key, int]]:
        """The stores of the agent's batch, each with its key and its rows."""
        size, (own_key, shown_key) = self.settings.agent.batch_size, jax.random.split(key)
        if self.demos is None or not (shown := int(self.settings.loop.demo_share * size)):
            return [(self.replay, own_key, size)]
        return [(self.replay, own_key, size - shown), (self.demos, shown_key, shown)]

    def _rewards(self, steps: Transition) -> Array:
        return self.learner.rewards(self.model, steps, self.settings.agent.discount)


def _joined(parts: list) -> Any:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts)
