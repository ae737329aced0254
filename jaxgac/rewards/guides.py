"""Factors in (0, 1] that lead a new agent towards the demonstrations, where a frozen reward is flat."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from jaxgac.types import Array

_HALF_WEIGHT = 2.0  # The separation at which an entry counts half as much as any can.
_MOST_LOST, _FARTHEST = 0.8, 1.2


def make_progress(shown: np.ndarray, at_random: np.ndarray) -> Callable[[Array], Array]:
    """How far a row has come from the mean of `at_random` to that of `shown`, as a product over its entries.

    An entry counts by how cleanly it separates the two. So a walker's height and speed count, and the swing
    of its joints, which other dynamics would change, does not.
    """
    goal, gap = shown.mean(0), shown.mean(0) - at_random.mean(0)
    separation = gap**2 / (shown.var(0) + at_random.var(0) + 1e-12)
    weight = _MOST_LOST * separation**2 / (separation**2 + _HALF_WEIGHT**2)
    gap = np.where(weight > 0, gap, 1)
    return lambda x: jnp.prod(1 - weight * jnp.clip((goal - x) / gap, 0, _FARTHEST), -1)


def make_nearness(shown: np.ndarray, count: int) -> Callable[[Array], Array]:
    """`1 / (1 + 2 d)`, with `d` the mean squared difference from the closest of `count` rows of `shown`."""
    # Evenly spaced rows could all fall on one phase of a gait.
    anchors = shown[np.random.default_rng(0).permutation(len(shown))[:count]]
    return lambda x: 1 / (1 + 2 * jnp.square(x[..., None, :] - anchors).mean(-1).min(-1))
