"""The multilayer perceptron behind actors, critics, rewards and Q-gradients."""

from collections.abc import Sequence
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp

from jaxgac.types import Array, Key, Network, PyTree

Precision = Literal["float32", "bfloat16"]
Activation = Literal["relu", "silu", "tanh"]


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


def _rounded_product(x: Array, y: Array) -> Array:
    return jnp.matmul(x.astype(jnp.bfloat16), y.astype(jnp.bfloat16), preferred_element_type=jnp.float32)


def _rounded_backward(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    x, kernel = saved
    rows, g_rows = x.reshape(-1, x.shape[-1]), g.reshape(-1, g.shape[-1])
    return _rounded_product(g, kernel.T), _rounded_product(rows.T, g_rows)


# Rounds the factors to bfloat16, in the backward pass too. Sums, weights and gradients stay float32.
_bfloat16_product = jax.custom_vjp(_rounded_product)
_bfloat16_product.defvjp(lambda x, kernel: (_rounded_product(x, kernel), (x, kernel)), _rounded_backward)


class MLP(nn.Module):
    hidden_sizes: Sequence[int]
    output_size: int
    normalize: bool
    output_gain: float
    precision: Precision
    activation: Activation
    gain: float
    glorot: bool

    def _init(self, gain: float) -> nn.initializers.Initializer:
        if self.glorot:
            return nn.initializers.variance_scaling(gain**2, "fan_avg", "uniform")
        return nn.initializers.orthogonal(gain)

    @nn.compact
    def __call__(self, x: Array, features: bool = False) -> Array:
        for index, size in enumerate(self.hidden_sizes):
            rounded = index > 0 and self.precision == "bfloat16"  # The inputs keep every digit.
            product = (lambda x, kernel, *_, **__: _bfloat16_product(x, kernel)) if rounded else None
            x = nn.Dense(
                size, kernel_init=self._init(self.gain), dot_general=product, name=f"hidden_{index}"
            )(x)
            x = getattr(nn, self.activation)(layer_norm(x) if self.normalize else x)
        if features:
            return x
        return nn.Dense(self.output_size, kernel_init=self._init(self.output_gain), name="output")(x)


def make_mlp(
    input_size: int,
    hidden_sizes: Sequence[int],
    output_size: int,
    *,
    normalize: bool = False,
    output_gain: float = 1.0,
    precision: Precision = "float32",
    activation: Activation = "relu",
    gain: float = 1.0,
    glorot: bool = False,
) -> Network:
    """A network with zero biases, and weights that are orthogonal or Glorot-uniform, times their gain.

    `apply(params, x)` gives its output, and `apply(params, x, features=True)` its last hidden layer.
    """
    module = MLP(
        tuple(hidden_sizes), output_size, normalize, output_gain, precision, activation, gain, glorot
    )
    return as_network(module, input_size)


def as_network(module: nn.Module, input_size: int) -> Network:
    def init(key: Key) -> PyTree:
        return module.init(key, jnp.zeros(input_size, jnp.float32))["params"]

    def apply(params: PyTree, x: Array, features: bool = False) -> PyTree:
        return module.apply({"params": params}, x, features)

    return Network(init, apply)
