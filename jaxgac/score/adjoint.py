"""The score backup solved in closed form, for a Q-gradient that is linear in features.

On B transitions with features `F = phi(x, a)` and `F' = phi(x', a' ~ pi)`, the least-squares fixed point is

    g(x, a) = phi(x, a) @ inv(A) @ F.T @ (dr/dtheta) / B,    A = F.T @ (F - discount * F') / B.
"""

import chex
import jax
import jax.numpy as jnp

from jaxgac.parallel import device_mean
from jaxgac.types import Array


def _system(
    features: Array, next_features: Array, discount: Array, ridge: Array | float, axis_name: str | None
) -> Array:
    chex.assert_equal_shape([features, next_features])
    chex.assert_shape(discount, features.shape[:1])
    size, width = features.shape
    # The solve magnifies rounding by 1 / (1 - discount), too much for an accelerator's default precision.
    product = jnp.matmul(features.T, features - discount[:, None] * next_features, precision="highest")
    return device_mean(product / size, axis_name) + ridge * jnp.eye(width, dtype=features.dtype)


def adjoint_weights(
    features: Array,
    next_features: Array,
    discount: Array,
    query: Array,
    ridge: float = 0.0,
    axis_name: str | None = None,
) -> Array:
    """Returns the [B] weights `w` for which `query @ coefficients of g` is the mean of `w * dr/dtheta`.

    So the Q-gradient costs one small solve and one backward pass, however many parameters the reward has.

    Args:
        features: [B, F], at the transitions' states and actions.
        next_features: [B, F], at their next states and the policy's actions there.
        discount: [B], zero after a terminal.
        query: [F]. `phi(x, a)` asks for `g(x, a)`, and any average or difference of features for the same
            average or difference of `g`.
        ridge: added to the diagonal of `A`.
        axis_name: a mapped axis over which the batch is split.
    """
    system = _system(features, next_features, discount, ridge, axis_name)
    return jnp.matmul(features, jnp.linalg.solve(system.T, query), precision="highest")


def q_gradient_coefficients(
    features: Array, next_features: Array, discount: Array, jacobian: Array, ridge: Array | float = 0.0
) -> Array:
    """Returns the [F, P] matrix `M` with `g(x, a) = phi(x, a) @ M`, from the [B, P] reward Jacobian.

    It answers many queries more cheaply than `adjoint_weights`, whose arguments it shares.
    """
    with jax.default_matmul_precision("highest"):
        system = _system(features, next_features, discount, ridge, None)
        return jnp.linalg.solve(system, features.T @ jacobian / len(features))
