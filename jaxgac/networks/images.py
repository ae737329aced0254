"""DrQ-v2's convolutional encoder, and the trunk that narrows its features."""

from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from jaxgac.networks.convolution import convolve
from jaxgac.networks.mlp import as_network
from jaxgac.types import Array, Key, Network, PyTree

Layer = tuple[int, int, int]  # A convolution's kernel size, stride and channels.
_GREY, _GAIN = (0.6, 0.3, 0.1), 6  # Red counts most, since the suite's bodies are orange on blue.


def _scaled(pixels: Array) -> Array:
    return pixels.astype(jnp.float32) * (1 / 255) - 0.5


def _motion(frames: Array) -> Array:
    """[B, frames * 3, H, W] -> in grey, each frame's change to the next, and the last about its mean."""
    grey: Any = sum(share * frames[:, colour::3] for colour, share in enumerate(_GREY))
    last = grey[:, -1:]
    return _GAIN * jnp.concatenate([jnp.diff(grey, axis=1), last - last.mean((2, 3), keepdims=True)], 1)


class Encoder(nn.Module):
    layers: Sequence[Layer]
    motion: bool

    @nn.compact
    def __call__(self, images: Array, augment: Callable[[Array], Array] = lambda x: x) -> Array:
        x = images.reshape(-1, *images.shape[-3:])
        # Bytes are quicker to move than floats, unless the floats are far fewer.
        x = jnp.moveaxis(augment(_motion(_scaled(x)) if self.motion else x), 1, -1)
        x = x if self.motion else _scaled(x)
        for index, (kernel, stride, channels) in enumerate(self.layers):
            shape = kernel, kernel, x.shape[-1], channels
            weights = self.param(f"kernel_{index}", nn.initializers.orthogonal(2**0.5), shape, jnp.float32)
            bias = self.param(f"bias_{index}", nn.initializers.zeros, channels, jnp.float32)
            x = nn.relu(convolve(x, weights, stride) + bias)
        return x.reshape(*images.shape[:-3], x.shape[1] * x.shape[2] * x.shape[3])


class Trunk(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array, features: bool = False) -> Array:
        x = nn.Dense(self.width, kernel_init=nn.initializers.orthogonal(), name="dense")(x)
        return nn.tanh(nn.LayerNorm(epsilon=1e-5, name="norm")(x))


def make_encoder(shape: tuple[int, int, int], layers: Sequence[Layer], motion: bool = False) -> Network:
    """From uint8 images, [..., *shape], to flat features. This is the one place where pixels are scaled.

    `apply(params, images, augment)` first maps `augment` over the [B, channels, H, W] inputs.
    """
    module = Encoder(tuple(layers), motion)

    def init(key: Key) -> PyTree:
        return module.init(key, jnp.zeros(shape, jnp.uint8))["params"]

    return Network(init, lambda params, *inputs: module.apply({"params": params}, *inputs))


def make_trunk(input_size: int, width: int) -> Network:
    return as_network(Trunk(width), input_size)
