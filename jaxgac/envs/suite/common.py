"""What the suite's tasks share: their models, their start poses and the shapes of their rewards."""

import importlib.resources
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs.models import compile_model
from jaxgac.types import Array, Key

X, Z = 0, 2


def load_model(domain: str) -> mujoco.MjModel:
    """Compiles a domain's model file. `dm_control.suite` is not imported, because that loads OpenGL."""
    folder = os.environ.get("JAXGAC_MODELS")  # A copy of the suite's files, where it is not installed.
    path = (Path(folder) if folder else importlib.resources.files("dm_control") / "suite") / f"{domain}.xml"
    return compile_model(mujoco.MjSpec.from_file(str(path)))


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
