"""Observation statistics, applied alike to the learner's data, the demonstrations and a user's queries."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxgac.parallel import device_mean
from jaxgac.types import Array, Transition

_MIN_STD = 1e-3


class Normalizer(NamedTuple):
    mean: Array
    std: Array

    @classmethod
    def identity(cls, size: int) -> "Normalizer":
        return cls(jnp.zeros(size, jnp.float32), jnp.ones(size, jnp.float32))

    @classmethod
    def fit(cls, groups: Sequence[tuple[float, Array]], axis_name: str | None = None) -> "Normalizer":
        """Fits a mixture of groups, each given as its weight and its [N, size] observations."""
        total = sum(weight for weight, _ in groups)
        mean = device_mean(sum(weight * x.mean(0) for weight, x in groups), axis_name) / total
        squares = sum(weight * jnp.square(x - mean).mean(0) for weight, x in groups)
        std = jnp.sqrt(device_mean(squares, axis_name) / total)
        # An entry that has not moved yet keeps its units, so that it cannot swamp the others later.
        return cls(jnp.asarray(mean), jnp.where(std > _MIN_STD * jnp.abs(mean) + 1e-8, std, 1))

    def follow(self, observations: Array, rate: Array, axis_name: str | None = None) -> "Normalizer":
        """Gives [N, size] new observations the share `rate` of the mixture."""
        mean = self.mean + rate * (device_mean(observations.mean(0), axis_name) - self.mean)
        old = jnp.square(self.std) + jnp.square(self.mean - mean)
        new = device_mean(jnp.square(observations - mean).mean(0), axis_name)
        return Normalizer(mean, jnp.sqrt(old + rate * (new - old)))

    def __call__(self, observation: Array) -> Array:
        return (observation - self.mean) / self.std

    def transition(self, raw: Transition) -> Transition:
        return raw._replace(observation=self(raw.observation), next_observation=self(raw.next_observation))
