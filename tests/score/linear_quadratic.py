"""A linear-quadratic problem with noise, whose soft solution is a Riccati recursion.

The reward is `-(theta[0] x0^2 + theta[1] x1^2 + theta[2] a^2) + theta[3] x0`. So Q is quadratic in
`z = (x0, x1, 1, a)`, and the soft-optimal policy is Gaussian.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.agents.tanh_gaussian import balanced_noise
from jaxgac.types import Policy
from tests.helpers import transitions

DISCOUNT, TEMPERATURE, NOISE = 0.9, 0.5, 0.1
THETA = jnp.array([1.0, 0.5, 0.3, 0.4])
DYNAMICS = np.array([[0.9, 0.3, 0, 0], [0, 0.8, 0, 0.4], [0, 0, 1, 0]], np.float32)  # z -> (x', 1)


def stacked(observation, action):
    return jnp.concatenate([observation, jnp.ones_like(action), action], -1)


def reward(theta, observation, action):
    return theta[3] * observation[..., 0] - jnp.square(jnp.concatenate([observation, action], -1)) @ theta[:3]


def reward_fn(theta, steps):
    return reward(theta, steps.observation, steps.action)


def gaussian(theta):
    """The policy's gain on (x, 1) and its variance. Constants in Q do not affect them, and are left out."""
    immediate = jnp.diag(jnp.array([-theta[0], -theta[1], 0, -theta[2]])).at[[0, 2], [2, 0]].set(theta[3] / 2)

    def sweep(q, _):
        value = q[:3, :3] - jnp.outer(q[3, :3], q[3, :3]) / q[3, 3]
        return immediate + DISCOUNT * DYNAMICS.T @ value @ DYNAMICS, None

    q = jax.lax.scan(sweep, immediate, length=200)[0]
    return -q[3, :3] / q[3, 3], -TEMPERATURE / (2 * q[3, 3])


def exact_scores(observation, action):
    def log_policy(theta):
        gain, variance = gaussian(theta)
        return jax.scipy.stats.norm.logpdf(action[:, 0], observation @ gain[:2] + gain[2], jnp.sqrt(variance))

    return jax.jacfwd(log_policy)(THETA)


def quadratic_features(observation, action):
    z, (rows, columns) = stacked(observation, action), np.triu_indices(4)
    return z[..., rows] * z[..., columns]


def soft_policy(features=quadratic_features):
    gain, variance = gaussian(THETA)

    def sample(observation, key):
        mean = observation @ gain[:2, None] + gain[2]
        return mean + jnp.sqrt(variance) * jax.random.normal(key, mean.shape)

    def representatives(observation):
        return observation @ gain[:2] + gain[2] + jnp.sqrt(variance) * balanced_noise(1)

    return Policy(sample, features, DISCOUNT, TEMPERATURE, representatives)


def episodes(seed, count=1000, length=20):
    sample = soft_policy().sample

    def step(x, key):
        action_key, noise_key = jax.random.split(key)
        action = sample(x, action_key)
        following = stacked(x, action) @ DYNAMICS[:2].T + NOISE * jax.random.normal(noise_key, x.shape)
        return following, (x, following, action)

    start_key, *keys = jax.random.split(jax.random.key(seed), length + 1)
    columns = jax.lax.scan(step, jax.random.normal(start_key, (count, 2)), jnp.stack(keys))[1]
    steps = np.tile(np.arange(length), count)
    rows = (x.swapaxes(0, 1).reshape(count * length, -1) for x in columns)
    return transitions(*rows, truncated=steps == length - 1, step=steps)
