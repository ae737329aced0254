"""A Gaussian squashed into (-1, 1). A network's output holds its mean, then its raw log scale."""

import math

import jax.numpy as jnp
import numpy as np

from jaxgac.parallel import normal
from jaxgac.types import Array, Key

LOG_STD_MIN, LOG_STD_MAX = -5.0, 2.0
_EDGE = 1 - 1e-6


def _parameters(output: Array) -> tuple[Array, Array]:
    mean, raw = jnp.split(output, 2, axis=-1)
    return mean, LOG_STD_MIN + (LOG_STD_MAX - LOG_STD_MIN) * (jnp.tanh(raw) + 1) / 2


def balanced_noise(size: int) -> np.ndarray:
    """A few dozen fixed points with exactly the first three moments of a standard normal in `size` axes."""
    pairs = max(16, 2 * size)
    half = np.linalg.qr(np.random.RandomState(0).normal(size=(pairs, size)))[0] * math.sqrt(pairs)
    return np.concatenate([half, -half], dtype=np.float32)


def representatives(output: Array) -> Array:
    """Equally weighted actions, [K, A], for averaging over the policy at one observation."""
    mean, log_std = _parameters(output)
    return jnp.tanh(mean + jnp.exp(log_std) * balanced_noise(len(mean)))


def mode(output: Array) -> Array:
    return jnp.tanh(jnp.split(output, 2, axis=-1)[0])


def sample(output: Array, key: Key, axis_name: str | None = None) -> tuple[Array, Array]:
    """Returns a reparameterised action and its log density."""
    mean, log_std = _parameters(output)
    noise = normal(key, mean, axis_name)
    u = mean + jnp.exp(log_std) * noise
    return jnp.tanh(u), _log_density(u, noise, log_std)


def log_density(output: Array, action: Array) -> Array:
    """Of a given action. Logged ones often lie on a bound, where it is not finite, so they move in."""
    mean, log_std = _parameters(output)
    u = jnp.arctanh(jnp.clip(action, -_EDGE, _EDGE))
    return _log_density(u, (u - mean) * jnp.exp(-log_std), log_std)


def _log_density(u: Array, noise: Array, log_std: Array) -> Array:
    gaussian = -0.5 * (jnp.square(noise) + math.log(2 * math.pi)) - log_std
    # log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1. `log1p` is slow on a CPU.
    squash = 2 * (math.log(2) - jnp.abs(u) - jnp.log(1 + jnp.exp(-2 * jnp.abs(u))))
    return (gaussian - squash).sum(-1)
