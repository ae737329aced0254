"""Running statistics with which a network standardises its own inputs."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxgac.parallel import device_mean
from jaxgac.types import Array


class Moments(NamedTuple):
    """The mean and variance over all batches so far."""

    batches: Array
    mean: Array
    variance: Array

    @classmethod
    def start(cls, size: int) -> "Moments":
        return cls(jnp.zeros((), jnp.float32), jnp.zeros(size, jnp.float32), jnp.ones(size, jnp.float32))

    def add(self, rows: Array, axis_name: str | None = None) -> "Moments":
        gaps, share = rows - self.mean, 1 / (self.batches + 1)
        shift, square = device_mean((gaps.mean(0), jnp.square(gaps).mean(0)), axis_name)
        variance = self.variance + share * (square - self.variance) - jnp.square(share * shift)
        return Moments(self.batches + 1, self.mean + share * shift, variance)

    def standardize(self, x: Array, least_variance: float) -> Array:
        return (x - self.mean) / jnp.sqrt(jnp.maximum(self.variance, least_variance))
