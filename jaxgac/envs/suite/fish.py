"""A fish that must right itself, or swim to a target."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs.suite.common import Z, bell, load_model, random_orientation
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key

_JOINTS, _TARGET, _SPEEDS = slice(7, 14), slice(14, 17), slice(13)


def _fish(swims: bool) -> Task:
    def prepare(spec: mujoco.MjSpec) -> None:
        for geom in spec.geoms:  # The model's constraints are off, but MJX would still look for contacts.
            geom.contype = geom.conaffinity = 0
        marker = spec.geom("target")
        if swims:  # On slides that nothing pushes, the target's place is part of the state.
            body = spec.worldbody.add_body()
            body.add_geom(
                name="goal",
                type=marker.type,
                size=marker.size,
                material=marker.material,
                contype=0,
                conaffinity=0,
            )
            for axis in np.eye(3):
                body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, limited=False, range=[0, 0])
        spec.delete(marker)

    model = load_model("fish", prepare)
    torso, mouth = model.body("torso").id, model.geom("mouth").id

    def start(key: Key) -> tuple[Array, Array]:
        turn_key, joint_key, target_key = jax.random.split(key, 3)
        joints = jax.random.uniform(joint_key, (7,), minval=-0.2, maxval=0.2)
        target = jax.random.uniform(
            target_key, (3,), minval=np.array([-0.4, -0.4, 0.1]), maxval=np.array([0.4, 0.4, 0.3])
        )
        qpos = jnp.concatenate([model.qpos0[:3], random_orientation(turn_key), joints, target])
        return qpos[: model.nq], jnp.zeros(model.nv)

    def to_target(physics: Physics) -> Array:
        offset = physics.qpos[_TARGET] - physics.more["geom_xpos"][mouth]
        return (offset[:, None] * physics.more["geom_xmat"][mouth]).sum(0)

    def observe(physics: Physics) -> dict[str, Array]:
        return {
            "joint_angles": physics.qpos[_JOINTS],
            "upright": physics.xmat[torso, Z, Z],
            **({"target": to_target(physics)} if swims else {}),
            "velocity": physics.qvel[_SPEEDS],
        }

    def reward(physics: Physics, action: Array) -> Array:
        upright = physics.xmat[torso, Z, Z]
        if not swims:
            return bell(1 - upright)
        reach = model.geom_size[mouth, 0] + model.geom("goal").size[0]
        near = bell(jnp.maximum(jnp.linalg.norm(to_target(physics)) / reach - 1, 0) / 2)
        return (7 * near + (1 + upright) / 2) / 8

    return Task(model, start, observe, reward, substeps=10, reads=("geom_xpos", "geom_xmat") * swims)


def upright() -> Task:
    return _fish(swims=False)


def swim() -> Task:
    return _fish(swims=True)
