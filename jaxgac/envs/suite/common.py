"""What the suite's tasks share: their models, their start poses and the shapes of their rewards."""

import importlib.resources
import os
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs.models import compile_model
from jaxgac.envs.task import Physics
from jaxgac.types import Array, Key

X, Z = 0, 2


def load_model(domain: str, prepare: Callable[[mujoco.MjSpec], None] | None = None) -> mujoco.MjModel:
    """Compiles a domain's model file. `dm_control.suite` is not imported, because that loads OpenGL."""
    folder = os.environ.get("JAXGAC_MODELS")  # A copy of the suite's files, where it is not installed.
    path = (Path(folder) if folder else importlib.resources.files("dm_control") / "suite") / f"{domain}.xml"
    spec = mujoco.MjSpec.from_file(str(path))
    if prepare:
        prepare(spec)
    return compile_model(spec)


def random_pose(model: mujoco.MjModel, key: Key, *, free_hinges: bool) -> Array:
    """Draws limited joints evenly within their ranges, and with `free_hinges` the others over a full turn.

    Every joint must be a hinge or a slide.
    """
    low, high = np.where(model.jnt_limited, model.jnt_range.T, model.qpos0)
    if free_hinges:
        free = (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE) & ~model.jnt_limited.astype(bool)
        low[free], high[free] = -np.pi, np.pi
    return jax.random.uniform(key, (model.nq,), minval=low, maxval=high)


def bell(distance: Array) -> Array:
    """A Gaussian that is 1 at distance 0 and 0.1 at distance 1."""
    return jnp.exp(np.log(0.1) * jnp.square(distance))


def random_orientation(key: Key) -> Array:
    quaternion = jax.random.normal(key, (4,))
    return quaternion / jnp.linalg.norm(quaternion)


def first_clear(draw: Callable[[Key], tuple[Array, Array]], key: Key) -> Array:
    """The first of some poses that is clear of contact. `draw` gives a pose, and whether it is."""
    poses, clear = jax.vmap(draw)(jax.random.split(key, 16))
    return poses[clear.argmax()]


def capsule_gaps(model: mujoco.MjModel, body: int, point: Array) -> Array:
    """From a point (x, z) in a planar body's frame to the surface of each of its capsules."""
    own = (model.geom_bodyid == body) & (model.geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE)
    w, x, y, z = model.geom_quat[own].T
    axes = np.stack([2 * (x * z + w * y), 1 - 2 * (x * x + y * y)], 1)
    offsets, (radius, half, _) = point - model.geom_pos[own, ::Z], model.geom_size[own].T
    along = jnp.clip((offsets * axes).sum(1), -half, half)
    return jnp.linalg.norm(offsets - along[:, None] * axes, axis=1) - radius


def sensed(model: mujoco.MjModel, physics: Physics, *names: str) -> Array:
    sensors = map(model.sensor, names)
    return physics.sensordata[np.concatenate([x.adr + np.arange(x.dim[0]) for x in sensors])]
