"""Calling a simulator on the host from inside compiled code."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxgac.types import Array


def call_host(function: Callable[[np.ndarray], np.ndarray], width: int, row: Array) -> Array:
    """Maps a row to `width` float32 numbers. Under `vmap`, `function` gets all the rows at once.

    One array goes each way, because a callback pays for every argument.
    """
    result = jax.ShapeDtypeStruct((width,), jnp.float32)
    if jax.default_backend() != "cpu":
        return jax.pure_callback(lambda x: function(np.asarray(x)), result, row, vmap_method="broadcast_all")

    def in_place(_: object, out: Any, rows: Any) -> None:
        np.asarray(out)[...] = function(np.asarray(rows))

    # `pure_callback` makes a JAX array of its argument, which takes longer than a step of physics.
    return buffer_callback(in_place, result, vmap_method="broadcast_all")(row)
