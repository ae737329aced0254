"""Computing in float64 for a caller whose JAX is set to float32.

`jax.enable_x64` alone is not enough: `grad`, `vmap` and `jit` come back to a traced function after that
context has ended, and narrow it. So the function goes inside one primitive, whose every rule enters it.
"""

import contextlib
import gc
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from jaxgac.types import Array, PyTree

Flat = Callable[..., Sequence[Array]]

_call = Primitive("in_float64")
_call.multiple_results = True


def unshared(tree: PyTree) -> PyTree:
    """New views of the NumPy arrays in `tree`.

    JAX remembers what it made of each NumPy array object, but not whether 64-bit types were on. An array that
    is also used in the caller's float32 code would come out in the wrong type, here or there.
    """
    return jax.tree.map(lambda x: x.view() if isinstance(x, np.ndarray) else x, tree)


def widen(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.float64), unshared(tree))


def in_float64(function: Callable[[], PyTree]) -> PyTree:
    """Calls `function` with 64-bit types enabled. It may close over traced values.

    For a float32 caller the results are float64 NumPy arrays or, if they depend on traced values, are rounded
    to float32 at the very end.
    """
    if jax.enable_x64.value:
        return function()
    with jax.enable_x64():
        found = None
        with contextlib.suppress(TypeError):
            found = _trace(function)
        if found is None:  # A compiled function of the caller's may hold a float32 form of a shared array.
            jax.clear_caches()
            gc.collect()
        jaxpr, inputs, structure = found or _trace(function)
        traced = [index for index, value in enumerate(inputs) if isinstance(value, jax.core.Tracer)]
        with jax.core.eval_context():
            constants = [
                None if index in traced else jax.device_put(np.array(value, aval.dtype))
                for index, (value, aval) in enumerate(zip(inputs, jaxpr.in_avals, strict=True))
            ]
            if not traced:
                return jax.tree.unflatten(structure, map(np.asarray, jaxpr_as_fun(jaxpr)(*constants)))

    def flat(*values: Array) -> list[Array]:
        results = jaxpr_as_fun(jaxpr)(*_replaced(constants, traced, values))
        return [jnp.asarray(result, jnp.float32) for result in results]

    return jax.tree.unflatten(structure, _call.bind(*(inputs[index] for index in traced), flat=flat))


def _trace(function: Callable[[], PyTree]) -> tuple[Any, list, Any]:
    """Makes arguments of all that `function` closes over, so that nothing keeps the caller's own arrays."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()
    opened = jax.make_jaxpr(lambda *inputs: jax.core.eval_jaxpr(closed.jaxpr, inputs))
    return (
        opened(*(variable.aval for variable in closed.jaxpr.constvars)),
        closed.consts,
        jax.tree.structure(shapes),
    )


def _replaced(values: Sequence, places: Sequence[int], replacements: Sequence) -> list:
    new = dict(zip(places, replacements, strict=True))
    return [new.get(index, value) for index, value in enumerate(values)]


def _evaluate(*values: Array, flat: Flat) -> Sequence[Array]:
    with jax.enable_x64():
        return flat(*map(jnp.asarray, values))


def _shapes(*avals: Any, flat: Flat) -> list:
    with jax.enable_x64():
        return jax.make_jaxpr(flat)(*avals).out_avals


def _lower(context: Any, *values: Any, flat: Flat) -> Any:
    with jax.enable_x64():
        return mlir.lower_fun(flat, multiple_results=True)(context, *values)


def _batch(_: object, values: Sequence, axes: Sequence, flat: Flat) -> tuple[Sequence, list]:
    if all(axis is None for axis in axes):
        results = _call.bind(*values, flat=flat)
        return results, [None] * len(results)
    results = _call.bind(*values, flat=jax.vmap(flat, in_axes=tuple(axes)))
    return results, [0] * len(results)


def _jvp(values: Sequence, tangents: Sequence, flat: Flat) -> tuple[Sequence, Sequence]:
    count = len(values)
    moving = [index for index, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def linear(*arguments: Array) -> Sequence[Array]:
        at = arguments[:count]
        return jax.jvp(
            lambda *x: flat(*_replaced(at, moving, x)), tuple(at[i] for i in moving), arguments[count:]
        )[1]

    return _call.bind(*values, flat=flat), _call.bind(*values, *(tangents[i] for i in moving), flat=linear)


def _transpose(cotangents: Sequence, *values: Any, flat: Flat) -> list:
    count = len(values)
    linear = [index for index, value in enumerate(values) if ad.is_undefined_primal(value)]
    zeros = [jnp.zeros(values[i].aval.shape, values[i].aval.dtype) for i in linear]

    def transposed(*arguments: Array) -> Sequence[Array]:
        at = arguments[:count]
        _, pull_back = jax.vjp(lambda *x: tuple(flat(*_replaced(at, linear, x))), *(at[i] for i in linear))
        return pull_back(arguments[count:])

    arguments = *_replaced(values, linear, zeros), *map(ad.instantiate_zeros, cotangents)
    return _replaced([None] * count, linear, _call.bind(*arguments, flat=transposed))


_call.def_impl(_evaluate)
_call.def_abstract_eval(_shapes)
mlir.register_lowering(_call, _lower)
batching.fancy_primitive_batchers[_call] = _batch
ad.primitive_jvps[_call] = _jvp
ad.primitive_transposes[_call] = _transpose
