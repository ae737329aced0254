"""An unpadded convolution that is quick on a CPU too.

There XLA's own gradient takes twice as long as these products, and over twenty times as long inside a loop.
"""

import jax
import jax.numpy as jnp

from jaxgac.types import Array

_LAYOUT = "NHWC", "HWIO", "NHWC"


def convolve(x: Array, weights: Array, stride: int) -> Array:
    """Of square [B, H, W, C] images, with [kernel, kernel, C, channels] weights."""
    if len(weights) == stride:
        patches = _patches(x, stride, stride)
        return (_rows(patches) @ _rows(weights)).reshape(*patches.shape[:-1], -1)
    return (_on_cpu if jax.default_backend() == "cpu" else _plain)(x, weights, stride)


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _patches(x: Array, kernel: int, stride: int) -> Array:
    """[B, H, W, C] -> [B, H', W', kernel * kernel * C]."""
    count, size = x.shape[0], (x.shape[1] - kernel) // stride + 1
    if kernel == stride:
        tiles = x[:, : size * kernel, : size * kernel].reshape(count, size, kernel, size, -1)
        return tiles.swapaxes(2, 3).reshape(count, size, size, -1)
    reach = (size - 1) * stride + 1
    corners = [(row, column) for row in range(kernel) for column in range(kernel)]
    return jnp.concatenate([x[:, i : i + reach : stride, j : j + reach : stride] for i, j in corners], -1)


def _plain(x: Array, weights: Array, stride: int) -> Array:
    return jax.lax.conv_general_dilated(x, weights, (stride, stride), "VALID", dimension_numbers=_LAYOUT)


def _backward(stride: int, saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    x, weights = saved
    kernel = len(weights)
    edges = kernel - 1, kernel - 1 + (x.shape[1] - kernel) % stride, stride - 1
    spread = jax.lax.pad(g, jnp.zeros((), g.dtype), [(0, 0, 0), edges, edges, (0, 0, 0)])
    # Left to itself, XLA would fold the flip into a form of convolution that it runs slowly.
    flipped = jax.lax.optimization_barrier(weights[::-1, ::-1].swapaxes(2, 3))

    def add_image(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        """One image's patches stay in the cache."""
        return total + _rows(_patches(pair[0][None], kernel, stride)).T @ _rows(pair[1]), None

    total, _ = jax.lax.scan(add_image, jnp.zeros_like(_rows(weights)), (x, g))
    return _plain(spread, flipped, 1), total.reshape(weights.shape)


_on_cpu = jax.custom_vjp(_plain, nondiff_argnums=(2,))
_on_cpu.defvjp(lambda x, weights, stride: (_plain(x, weights, stride), (x, weights)), _backward)
