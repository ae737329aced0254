"""What Gym's tasks share: their models, in today's physics or mujoco-py's, and their start states."""

import importlib.resources
from collections.abc import Callable

import jax
import mujoco
import numpy as np

from jaxgac.envs.models import compile_model
from jaxgac.types import Array, Key


def load_model(name: str, old: bool) -> mujoco.MjModel:
    path = importlib.resources.files("gymnasium") / "envs" / "mujoco" / "assets" / f"{name}.xml"
    model = compile_model(mujoco.MjSpec.from_file(str(path)), _age if old else None)
    # A plane's size only limits its picture, off which an expert would soon run.
    for plane in map(model.geom, np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE).tolist()):
        if plane.matid[0] >= 0:
            model.mat_texrepeat[plane.matid[0]] /= plane.size[:2]
        plane.size[:2] = 0
    return model


def _age(model: mujoco.MjModel) -> None:
    """Undoes the two changes since MuJoCo 2.0 that these models feel."""
    model.geom_margin[:] /= 2  # Two geoms' margins are now added, where one used to count.
    for body in np.flatnonzero(model.body_mass).tolist():
        _weigh_capsules_as_cylinders(model, body)


def _weigh_capsules_as_cylinders(model: mujoco.MjModel, body: int) -> None:
    """MuJoCo 2.0 gave a capsule the mass and inertia of a cylinder, one radius longer than its shaft."""
    geoms = model.geom_bodyid == body
    capsule = model.geom_type[geoms] == mujoco.mjtGeom.mjGEOM_CAPSULE  # The others are spheres.
    radius, shaft = model.geom_size[geoms, 0], 2 * model.geom_size[geoms, 1] * capsule
    area, ball = np.pi * radius**2, 4 / 3 * np.pi * radius**3
    density = model.body_mass[body] / (area * shaft + ball).sum()
    masses = density * np.where(capsule, area * (shaft + radius), ball)
    across = np.where(capsule, (3 * radius**2 + (shaft + radius) ** 2) / 12, 0.4 * radius**2)
    along = np.where(capsule, 0.5, 0.4) * radius**2

    centre = np.average(model.geom_pos[geoms], 0, masses)
    inertia, axis = np.zeros((3, 3)), np.zeros(3)
    for index, geom in enumerate(np.flatnonzero(geoms)):
        mujoco.mju_rotVecQuat(axis, np.array([0.0, 0.0, 1.0]), model.geom_quat[geom])
        arm = model.geom_pos[geom] - centre
        own = across[index] * np.eye(3) + (along[index] - across[index]) * np.outer(axis, axis)
        inertia += masses[index] * (own + arm @ arm * np.eye(3) - np.outer(arm, arm))
    moments, axes = np.linalg.eigh(inertia)
    mujoco.mju_mat2Quat(model.body_iquat[body], (axes * np.linalg.det(axes)).ravel())
    model.body_mass[body], model.body_ipos[body], model.body_inertia[body] = masses.sum(), centre, moments


def near_rest(
    model: mujoco.MjModel, scale: float, *, normal_speeds: bool
) -> Callable[[Key], tuple[Array, Array]]:
    """Starts within `scale` of the model's own pose, at speeds of that scale."""

    def start(key: Key) -> tuple[Array, Array]:
        pose_key, speed_key = jax.random.split(key)
        speeds = (
            jax.random.normal(speed_key, (model.nv,))
            if normal_speeds
            else jax.random.uniform(speed_key, (model.nv,), minval=-1)
        )
        return model.qpos0 + scale * jax.random.uniform(pose_key, (model.nq,), minval=-1), scale * speeds

    return start
