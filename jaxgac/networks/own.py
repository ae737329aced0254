"""A user's own Flax module as a reward's network."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgac.errors import InputError
from jaxgac.types import Array, Key, Network, PyTree


def adopt(module: nn.Module, input_size: int) -> Network:
    """`module` maps [..., input_size] to one logit, with or without a last axis for it."""
    if not isinstance(module, nn.Module):
        raise InputError(f"The reward's network must be a flax.linen.Module, not {type(module).__name__}.")
    row = jnp.zeros(input_size, jnp.float32)
    output, variables = jax.eval_shape(lambda: module.init_with_output(jax.random.key(0), row))
    if output.size != 1 or set(variables) != {"params"}:
        raise InputError(
            "The reward's network must give one logit for a row, and hold only params. This one gives shape "
            f"{output.shape} and holds: {', '.join(variables) or 'nothing'}."
        )

    def init(key: Key) -> PyTree:
        return module.init(key, row)["params"]

    def apply(params: PyTree, x: Array) -> Array:
        return jnp.asarray(module.apply({"params": params}, x)).reshape(*x.shape[:-1], 1)

    return Network(init, apply)
