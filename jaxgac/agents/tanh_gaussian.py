"""A Gaussian squashed into (-1, 1). A network's output holds its mean, then its raw log scale."""

import math

import jax
import jax.numpy as jnp

from jaxgac.types import Array, Key

LOG_STD_MIN, LOG_STD_MAX = -5.0, 2.0


def mode(output: Array) -> Array:
    return jnp.tanh(jnp.split(output, 2, axis=-1)[0])


def sample(output: Array, key: Key) -> tuple[Array, Array]:
    """Returns a reparameterised action and its log density."""
    mean, raw = jnp.split(output, 2, axis=-1)
    log_std = LOG_STD_MIN + (LOG_STD_MAX - LOG_STD_MIN) * (jnp.tanh(raw) + 1) / 2
    noise = jax.random.normal(key, mean.shape, mean.dtype)
    u = mean + jnp.exp(log_std) * noise
    gaussian = -0.5 * (jnp.square(noise) + math.log(2 * math.pi)) - log_std
    # log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1.
    squash = 2 * (math.log(2) - u - jax.nn.softplus(-2 * u))
    return jnp.tanh(u), (gaussian - squash).sum(-1)
