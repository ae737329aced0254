"""A deterministic actor that explores with Gaussian noise, for TD3, OPOLO and cloning."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxgac.networks import make_mlp
from jaxgac.parallel import normal
from jaxgac.types import Array, BatchSize, EnvSpec, Key, PyTree, Rate, Weight, Widths


@dataclasses.dataclass(frozen=True)
class ActorSettings:
    actor_widths: Widths
    batch_size: BatchSize
    learning_rate: Rate
    average_rate: Rate
    noise: Weight


class ActorState(NamedTuple):
    params: PyTree
    average: PyTree  # A moving average of the weights, which acts when there is no noise.
    optimizer: optax.OptState


class Actor:
    def __init__(self, settings: ActorSettings, spec: EnvSpec) -> None:
        self._settings, self._optimizer = settings, optax.adam(settings.learning_rate)
        self._network = make_mlp(spec.observation_size, settings.actor_widths, spec.action_size, glorot=True)

    def __call__(self, params: PyTree, observation: Array) -> Array:
        return jnp.tanh(self._network.apply(params, observation))

    def init(self, key: Key) -> ActorState:
        params = self._network.init(key)
        return ActorState(params, jax.tree.map(jnp.copy, params), self._optimizer.init(params))

    def act(
        self, state: PyTree, observation: Array, key: Key | None = None, axis_name: str | None = None
    ) -> Array:
        """An `Agent.act`, for any state that holds an `ActorState` as its `actor`."""
        if key is None:
            return self(state.actor.average, observation)
        action = self(state.actor.params, observation)
        return jnp.clip(action + self._settings.noise * normal(key, action, axis_name), -1, 1)

    def descend(self, state: ActorState, grads: PyTree) -> ActorState:
        updates, optimizer = self._optimizer.update(grads, state.optimizer)
        params = optax.apply_updates(state.params, updates)
        # Early on the average reaches back over about a fifth of the run, so that it never lags far behind.
        rate = jnp.maximum(self._settings.average_rate, 4 / (optax.tree.get(optimizer, "count") + 3))
        average = optax.incremental_update(params, state.average, rate)
        return ActorState(params, average, optimizer)
