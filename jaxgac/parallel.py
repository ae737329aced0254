"""What lets one update function run alone, or on its share of a batch under `shard_map` or `pmap`.

Every device is given the same key. An `axis_name` of None means that there is one device.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxgac.types import Array, Key, PyTree, Source, Transition, Window


def device_count(axis_name: str | None) -> int:
    return 1 if axis_name is None else jax.lax.axis_size(axis_name)


def device_mean(tree: PyTree, axis_name: str | None) -> PyTree:
    """Averages over the devices, in one exchange."""
    if axis_name is None:
        return tree
    flat, unravel = ravel_pytree(tree)
    return unravel(jax.lax.pmean(flat, axis_name))


def device_copy(params: PyTree, axis_name: str | None) -> PyTree:
    """Marks weights as each device's own. `shard_map` would otherwise sum their gradient, unasked."""
    if axis_name is None:
        return params
    zero = 0 * jax.lax.axis_index(axis_name)
    return jax.tree.map(lambda leaf: leaf + zero.astype(leaf.dtype), params)


def mean_gradient(
    loss: Callable[[PyTree], tuple[Array, PyTree]], params: PyTree, axis_name: str | None
) -> tuple[PyTree, PyTree]:
    """The gradient of `loss` and its second result, averaged over the devices."""
    return device_mean(jax.grad(loss, has_aux=True)(device_copy(params, axis_name)), axis_name)


def own_rows(
    make: Callable[[tuple[int, ...]], Array], shape: tuple[int, ...], axis_name: str | None
) -> Array:
    """This device's part of what `make(shape)` would give one device that held the joined batch."""
    if axis_name is None:
        return make(shape)
    whole = make((device_count(axis_name) * shape[0], *shape[1:]))
    return jax.lax.dynamic_slice_in_dim(whole, jax.lax.axis_index(axis_name) * shape[0], shape[0])


def normal(key: Key, like: Array, axis_name: str | None = None) -> Array:
    return own_rows(functools.partial(jax.random.normal, key, dtype=like.dtype), like.shape, axis_name)


def uniform(key: Key, like: Array, axis_name: str | None = None) -> Array:
    return own_rows(functools.partial(jax.random.uniform, key, dtype=like.dtype), like.shape, axis_name)


class DeviceSource(NamedTuple):
    """Turns a request for a whole batch into this device's own draw of its share, rounded up."""

    source: Source
    axis_name: str | None

    def sample(self, key: Key, size: int, length: int = 1, recent: int | None = None) -> Window:
        return self.source.sample(self._key(key), self._share(size), length, recent and self._share(recent))

    def sample_starts(self, key: Key, size: int) -> Transition:
        return self.source.sample_starts(self._key(key), self._share(size))

    def _key(self, key: Key) -> Key:
        return key if self.axis_name is None else jax.random.fold_in(key, jax.lax.axis_index(self.axis_name))

    def _share(self, size: int) -> int:
        return -(-size // device_count(self.axis_name))


@jax.custom_batching.custom_vmap
def anywhere(mask: Array) -> Array:
    """`mask.any()`, over the axes of a `vmap` too, so that a `lax.cond` on it stays a branch."""
    return jnp.any(mask)


@anywhere.def_vmap
def _anywhere_mapped(size: int, batched: list[bool], mask: Array) -> tuple[Array, bool]:
    return anywhere(mask), False
