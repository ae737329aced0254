"""A planar runner that is paid for speed, up to 10 m/s."""

import jax.numpy as jnp

from jaxgac.envs.suite.common import X, load_model, random_pose
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key

_TOP_SPEED = 10.0


def run() -> Task:
    model = load_model("cheetah")
    forward_speed = model.sensor("torso_subtreelinvel").adr[0] + X

    def start(key: Key) -> tuple[Array, Array]:
        return random_pose(model, key, free_hinges=False), jnp.zeros(model.nv)

    def observe(physics: Physics) -> dict[str, Array]:
        return {"position": physics.qpos[1:], "velocity": physics.qvel}

    def reward(physics: Physics, action: Array) -> Array:
        return jnp.clip(physics.sensordata[forward_speed] / _TOP_SPEED, 0, 1)

    return Task(model, start, observe, reward, settle_steps=200)
