"""Calling a simulator on the host from inside compiled code."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback

from jaxgac.types import Array


def call_host(
    function: Callable[[np.ndarray], np.ndarray], width: int, rows: Array, *, changes_host: bool = False
) -> Array:
    """Maps each row to `width` float32 numbers. Under `vmap`, `function` gets all the rows at once.

    One array goes each way, because a callback pays for every argument.
    """
    result = jax.ShapeDtypeStruct((*rows.shape[:-1], width), jnp.float32)

    def copying(rows: Array) -> np.ndarray:
        return np.asarray(function(np.asarray(rows)), np.float32)

    def in_place(_: object, out: Any, rows: Any) -> None:
        np.asarray(out)[...] = function(np.asarray(rows))

    if jax.default_backend() == "cpu":
        # The other callbacks make a JAX array of their argument, which takes longer than a step of physics.
        return buffer_callback(in_place, result, has_side_effect=changes_host, vmap_method="broadcast_all")(
            rows
        )
    if changes_host:
        return io_callback(copying, result, rows)
    return jax.pure_callback(copying, result, rows, vmap_method="broadcast_all")
