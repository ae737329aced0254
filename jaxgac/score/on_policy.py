"""Scores from a policy's own episodes, by regression on the noise in its actions.

A backup that is solved on replayed data spends its features on what states are worth, and can get the small
effect of an action wrong. Here that effect is fitted by itself. An action's features less their mean over the
policy are independent of the state, so an error in the states' values adds noise but little bias.
"""

import jax
import jax.numpy as jnp

from jaxgac.score.adjoint import q_gradient_coefficients
from jaxgac.types import Array

# The share of each later step's error that is credited to an action. With much less, errors in the values
# decide the result: at 0, paying a walker for speed slowed it.
_TRACE = 0.95
_VALUE_RIDGE, _ADVANTAGE_RIDGE = 1e-3, 0.1  # As shares of the features' mean square.


def advantage_coefficients(
    typical: Array, centred: Array, gradient: Array, discount: Array, valid: Array
) -> Array:
    """Returns the [F, P] matrix `M` with `g(x, a) - E_b g(x, b) = centred(x, a) @ M`.

    Args:
        typical: [E, T, F], the mean features of the policy's actions at each step of E episodes.
        centred: [E, T, F], the features of the action taken, less `typical`.
        gradient: [E, T, P], `dr/dtheta`.
        discount: [E, T], zero after a terminal.
        valid: [E, T], false past an episode's end.
    """
    # A time limit leaves its last step without a successor.
    usable = (valid[:, :-1] & (valid[:, 1:] | (discount[:, :-1] == 0)))[..., None]
    here, following, centred = usable * typical[:, :-1], typical[:, 1:], usable * centred[:, :-1]
    gradient, discount = gradient[:, :-1], discount[:, :-1]

    def solve(*arrays: Array, ridge: float) -> Array:
        features, following, discount, payoff = (x.reshape(-1, *x.shape[2:]) for x in arrays)
        scale = jnp.maximum(jnp.square(features).mean(), 1e-20)
        return q_gradient_coefficients(features, following, discount, payoff, ridge * scale)

    def credit(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = step[0] + _TRACE * step[1][:, None] * later
        return total, total

    values = solve(here, following, discount, gradient, ridge=_VALUE_RIDGE)
    errors = usable * (gradient + discount[..., None] * (following @ values) - here @ values)
    steps = jnp.swapaxes(errors, 0, 1), discount.T
    _, advantages = jax.lax.scan(credit, jnp.zeros_like(errors[:, 0]), steps, reverse=True)
    return solve(
        centred, centred, jnp.zeros_like(discount), jnp.swapaxes(advantages, 0, 1), ridge=_ADVANTAGE_RIDGE
    )
