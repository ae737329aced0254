"""The multilayer perceptron behind actors, critics, rewards and Q-gradients."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgac.types import Array, Key, Network, PyTree


def _standardize(x: Array) -> tuple[Array, tuple[Array, Array]]:
    mean = x.mean(-1, keepdims=True)
    variance = jnp.maximum(jnp.square(x).mean(-1, keepdims=True) - jnp.square(mean), 0)
    scale = jax.lax.rsqrt(variance + 1e-5)
    y = (x - mean) * scale
    return y, (y, scale)


def _standardize_backward(saved: tuple[Array, Array], g: Array) -> tuple[Array]:
    y, scale = saved
    return (scale * (g - g.mean(-1, keepdims=True) - y * (g * y).mean(-1, keepdims=True)),)


@jax.custom_vjp
def layer_norm(x: Array) -> Array:
    """LayerNorm without scale or bias. Its closed-form gradient saves a tenth of a SAC update on a CPU."""
    return _standardize(x)[0]


layer_norm.defvjp(_standardize, _standardize_backward)


class MLP(nn.Module):
    hidden_sizes: Sequence[int]
    output_size: int
    normalize: bool
    output_gain: float

    @nn.compact
    def __call__(self, x: Array, features: bool = False) -> Array:
        for index, size in enumerate(self.hidden_sizes):
            x = nn.Dense(size, kernel_init=nn.initializers.orthogonal(), name=f"hidden_{index}")(x)
            x = nn.relu(layer_norm(x) if self.normalize else x)
        if features:
            return x
        init = nn.initializers.orthogonal(self.output_gain)
        return nn.Dense(self.output_size, kernel_init=init, name="output")(x)


def make_mlp(
    input_size: int,
    hidden_sizes: Sequence[int],
    output_size: int,
    *,
    normalize: bool = False,
    output_gain: float = 1.0,
) -> Network:
    """A ReLU network with orthogonal weights and zero biases.

    `apply(params, x)` gives its output, and `apply(params, x, features=True)` its last hidden layer.
    """
    module = MLP(tuple(hidden_sizes), output_size, normalize, output_gain)

    def init(key: Key) -> PyTree:
        return module.init(key, jnp.zeros(input_size, jnp.float32))["params"]

    def apply(params: PyTree, x: Array, features: bool = False) -> PyTree:
        return module.apply({"params": params}, x, features)

    return Network(init, apply)
