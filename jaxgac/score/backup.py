"""The score backup and the Bellman score.

A soft-optimal agent follows `pi = exp((Q - V) / temperature)`. The Q-gradient `g = dQ/dtheta` is the one
fixed point of the backup (Theorem 1): policy evaluation with the vector reward `dr/dtheta`, and no entropy.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxgac.types import Array, PyTree, Transition

RewardFn = Callable[[PyTree, Transition], Array]  # (theta, transitions with any batch axes) -> rewards


def score_backup(reward_gradient: PyTree, discount: Array | float, next_q_gradient: PyTree) -> PyTree:
    """Returns `dr/dtheta + discount * E g(x', a')`, leaf by leaf.

    Args:
        reward_gradient: leaves of shape [*batch, *parameter].
        discount: a scalar, or [*batch] with zeros after terminals.
        next_q_gradient: `g` at the next state and action, or its expectation; shaped like `reward_gradient`.
    """

    def backup(gradient: Array, following: Array) -> Array:
        return gradient + jnp.expand_dims(discount, range(jnp.ndim(discount), gradient.ndim)) * following

    return jax.tree.map(backup, reward_gradient, next_q_gradient)


def bellman_score(q_gradient: PyTree, value_gradient: PyTree, temperature: Array | float = 1.0) -> PyTree:
    """Returns `d log pi(a|x) / dtheta = (g(x, a) - E_b g(x, b)) / temperature`, leaf by leaf."""
    return jax.tree.map(lambda g, mean: (g - mean) / temperature, q_gradient, value_gradient)


def reward_jacobian(reward_fn: RewardFn, theta: PyTree, transitions: Transition) -> Array:
    """Returns `dr/dtheta` for each of B transitions, as [B, P] in the order of `ravel_pytree(theta)`."""
    return jax.vmap(lambda step: ravel_pytree(jax.grad(reward_fn)(theta, step))[0])(transitions)


def weighted_reward_gradient(
    reward_fn: RewardFn, theta: PyTree, transitions: Transition, weights: Array
) -> PyTree:
    """Returns the mean of `weights * dr/dtheta` over B transitions, in one backward pass."""
    return jax.grad(lambda theta: jnp.mean(weights * reward_fn(theta, transitions)))(theta)
