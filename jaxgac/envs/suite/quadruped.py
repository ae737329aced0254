"""A body on four legs, dropped any way up, that is paid for running upright at up to 5 m/s."""

import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs.suite.common import X, Z, load_model, random_orientation, sensed
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key

_TOP_SPEED = 5.0
_GEOM, _SENSOR = mujoco.mjtGeom, mujoco.mjtSensor


def _prepare(spec: mujoco.MjSpec) -> None:
    """Takes out what belongs to the file's other tasks."""
    unused = [x for x in spec.geoms if x.name.startswith(("wall_", "terrain"))]
    unused += [x for x in spec.sensors if x.type == _SENSOR.mjSENS_RANGEFINDER]
    for element in (*unused, spec.body("ball"), spec.site("target"), *spec.hfields):
        spec.delete(element)
    spec.geom("floor").size[:2] = 100


def _depth(model: mujoco.MjModel, orientation: Array) -> Array:
    """How far the body, in the model's own pose and turned so, reaches below its root."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    solid = (model.geom_bodyid > 0) & (model.geom_contype | model.geom_conaffinity > 0)
    kind, size = model.geom_type[solid, None], model.geom_size[solid]
    # Each geom is an ellipsoid, swept along a stretch of its own z axis.
    round_parts = size[:, :1] * np.where(kind == _GEOM.mjGEOM_CYLINDER, [1, 1, 0], 1)
    radii = np.where(kind == _GEOM.mjGEOM_ELLIPSOID, size, round_parts)
    stretch = size[:, 1] * np.isin(kind[:, 0], [int(_GEOM.mjGEOM_CAPSULE), int(_GEOM.mjGEOM_CYLINDER)])

    w, x, y, z = orientation
    up = jnp.stack(
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)]
    )  # In the root's frame.
    own_up = (up[:, None] * data.geom_xmat[solid].reshape(-1, 3, 3)).sum(1)
    reach = jnp.linalg.norm(radii * own_up, axis=1) + stretch * jnp.abs(own_up[:, Z])
    return (reach - (up * (data.geom_xpos[solid] - model.qpos0[:3])).sum(1)).max()


def run() -> Task:
    model = load_model("quadruped", _prepare)
    torso = model.body("torso").id

    def sensors(*kinds: mujoco.mjtSensor) -> list[str]:
        return [model.sensor(i).name for i in range(model.nsensor) if model.sensor_type[i] in map(int, kinds)]

    def start(key: Key) -> tuple[Array, Array]:
        orientation = random_orientation(key)
        place = jnp.array([0, 0, jnp.ceil(100 * _depth(model, orientation)) / 100])
        return jnp.concatenate([place, orientation, model.qpos0[7:]]), jnp.zeros(model.nv)

    def observe(physics: Physics) -> dict[str, Array]:
        forces = sensed(model, physics, *sensors(_SENSOR.mjSENS_FORCE, _SENSOR.mjSENS_TORQUE))
        return {
            "egocentric_state": jnp.concatenate([physics.qpos[7:], physics.qvel[6:], physics.act]),
            "torso_velocity": sensed(model, physics, "velocimeter"),
            "torso_upright": physics.xmat[torso, Z, Z],
            "imu": sensed(model, physics, *sensors(_SENSOR.mjSENS_GYRO, _SENSOR.mjSENS_ACCELEROMETER)),
            "force_torque": jnp.arcsinh(forces),
        }

    def reward(physics: Physics, action: Array) -> Array:
        speed = sensed(model, physics, "velocimeter")[X] / _TOP_SPEED
        return (1 + physics.xmat[torso, Z, Z]) / 2 * jnp.clip((1 + speed) / 2, 0, 1)

    return Task(model, start, observe, reward, substeps=4, camera=2)
