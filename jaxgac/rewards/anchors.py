"""Nearness to demonstrated steps, which keeps a frozen reward from paying for what it never saw refuted."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np

from jaxgac.types import Array


def make_nearness(shown: np.ndarray, count: int) -> Callable[[Array], Array]:
    """`1 / (1 + 2 d)`, with `d` the mean squared difference from the closest of `count` rows of `shown`."""
    # Evenly spaced rows could all fall on one phase of a gait.
    anchors = shown[np.random.default_rng(0).permutation(len(shown))[:count]]
    return lambda x: 1 / (1 + 2 * jnp.square(x[..., None, :] - anchors).mean(-1).min(-1))
