"""Where rays first meet a shape, in that shape's own frame.

Vectors are sequences of three components, so that every operation is one pass over the pixels. Each function
takes the rays' origin, their directions and the shape's size. It returns how many direction lengths away the
hit is, which is not a positive number for a miss, and the normal there.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgac.types import Array

Vector = Sequence[Any]
Hit = tuple[Array, Vector]


def dot(a: Any, b: Any) -> Any:
    return sum(x * y for x, y in zip(a, b, strict=True))


def along(origin: Vector, ray: Vector, distance: Array) -> Vector:
    return [start + distance * step for start, step in zip(origin, ray, strict=True)]


def _ball(origin: Vector, ray: Vector, radius: Any) -> tuple[Array, Array]:
    """Where rays enter and leave a ball of any dimension, or NaN."""
    inverse = 1 / (dot(ray, ray) + 1e-20)
    middle = -dot(origin, ray) * inverse
    nearest = along(origin, ray, middle)
    half = jnp.sqrt((radius**2 - dot(nearest, nearest)) * inverse)
    return middle - half, middle + half


def _slab(start: Array, step: Array, low: Array, high: Array) -> tuple[Array, Array]:
    inverse = 1 / step
    one, other = (low - start) * inverse, (high - start) * inverse
    return jnp.minimum(one, other), jnp.maximum(one, other)


def plane(origin: Vector, ray: Vector, size: Array) -> Hit:
    distance = -origin[2] / ray[2]
    x, y, _ = along(origin, ray, distance)
    width, length = jnp.where(size[:2] > 0, size[:2], jnp.inf)
    return jnp.where((ray[2] < 0) & (jnp.abs(x) < width) & (jnp.abs(y) < length), distance, -1), (0, 0, 1)


def ellipsoid(origin: Vector, ray: Vector, size: Array) -> Hit:
    origin, ray = ([x / radius for x, radius in zip(vector, size, strict=True)] for vector in (origin, ray))
    distance = _ball(origin, ray, 1)[0]
    normal = [x / radius for x, radius in zip(along(origin, ray, distance), size, strict=True)]
    return distance, [x / jnp.sqrt(dot(normal, normal)) for x in normal]


def capsule(origin: Vector, ray: Vector, size: Array) -> Hit:
    """A ray meets it on the ball that is centred level with where it meets the endless cylinder."""
    level = origin[2] + _ball(origin[:2], ray[:2], size[0])[0] * ray[2]
    origin = [*origin[:2], origin[2] - jnp.clip(level, -size[1], size[1])]
    distance = _ball(origin, ray, size[0])[0]
    return distance, [x * (1 / size[0]) for x in along(origin, ray, distance)]


def cylinder(origin: Vector, ray: Vector, size: Array) -> Hit:
    side, ends = _ball(origin[:2], ray[:2], size[0]), _slab(origin[2], ray[2], -size[1], size[1])
    distance, on_side = jnp.maximum(side[0], ends[0]), side[0] > ends[0]
    x, y, z = along(origin, ray, distance)
    normal = on_side * x / size[0], on_side * y / size[0], ~on_side * jnp.sign(z)
    return jnp.where(distance < jnp.minimum(side[1], ends[1]), distance, -1), normal


def hull(axes: np.ndarray, origin: Vector, ray: Vector, size: Array) -> Hit:
    """What lies between the [len(axes), 2] bounds in `size`, along each of some unit vectors."""
    enter, leave, normal = jnp.array(-jnp.inf), jnp.array(jnp.inf), [jnp.zeros(())] * 3
    for axis, (low, high) in zip(axes, size, strict=True):
        near, far = _slab(dot(origin, axis), step := dot(ray, axis), low, high)
        normal = [jnp.where(near > enter, -jnp.sign(step) * x, n) for x, n in zip(axis, normal, strict=True)]
        enter, leave = jnp.maximum(enter, near), jnp.minimum(leave, far)
    return jnp.where(enter < leave, enter, -1), normal
