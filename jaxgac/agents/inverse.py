"""The inverse action model: the action that leads from one observation to the next, for OPOLO and BCO."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import optax

from jaxgac.networks import Activation, Moments, make_mlp
from jaxgac.parallel import mean_gradient
from jaxgac.types import (
    Array,
    BatchSize,
    Count,
    EnvSpec,
    Key,
    Metrics,
    PyTree,
    Rate,
    Source,
    Steps,
    Study,
    Transition,
    Weight,
    Widths,
)


@dataclasses.dataclass(frozen=True)
class InverseSettings:
    widths: Widths
    activation: Activation
    differences: bool
    every: Steps
    updates: Count
    first_updates: Count
    batch_size: BatchSize
    learning_rate: Rate
    weight_decay: Weight


class InverseState(NamedTuple):
    params: PyTree
    moments: Moments
    optimizer: optax.OptState


class InverseModel:
    def __init__(self, settings: InverseSettings, spec: EnvSpec) -> None:
        self._settings, self._size = settings, 2 * spec.observation_size
        self._network = make_mlp(
            self._size, settings.widths, spec.action_size, activation=settings.activation, glorot=True
        )
        self._optimizer = optax.chain(
            optax.add_decayed_weights(settings.weight_decay), optax.adam(settings.learning_rate)
        )
        self.study = Study(self._learn, settings.every, settings.updates, settings.first_updates)

    def init(self, key: Key) -> InverseState:
        params = self._network.init(key)
        return InverseState(params, Moments.start(self._size), self._optimizer.init(params))

    def __call__(self, state: InverseState, steps: Transition) -> Array:
        """It reads no action in `steps`, and its own are not clipped."""
        # A change over one step is far smaller than an observation, and so is the floor under its variance.
        floor = 1e-4 if self._settings.differences else 1e-2
        return self._network.apply(state.params, state.moments.standardize(self._inputs(steps), floor))

    def _inputs(self, steps: Transition) -> Array:
        after = steps.next_observation - self._settings.differences * steps.observation
        return jnp.concatenate([steps.observation, after], -1)

    def _learn(
        self, agent: PyTree, learner: Source, key: Key, axis_name: str | None
    ) -> tuple[PyTree, Metrics]:
        steps = learner.sample(key, self._settings.batch_size).at(0)
        state = agent.inverse._replace(moments=agent.inverse.moments.add(self._inputs(steps), axis_name))

        def loss(params: PyTree) -> tuple[Array, Metrics]:
            error = jnp.square(self(state._replace(params=params), steps) - steps.action).mean()
            return error, {"inverse/loss": error}

        grads, metrics = mean_gradient(loss, state.params, axis_name)
        updates, optimizer = self._optimizer.update(grads, state.optimizer, state.params)
        state = InverseState(optax.apply_updates(state.params, updates), state.moments, optimizer)
        return agent._replace(inverse=state), metrics
