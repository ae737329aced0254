"""A cart that must swing its hanging pole up, and balance it near the middle of the rail."""

import jax
import jax.numpy as jnp

from jaxgac.envs.suite.common import X, Z, bell, load_model
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key


def swingup() -> Task:
    model = load_model("cartpole")
    pole = model.body("pole_1").id

    def start(key: Key) -> tuple[Array, Array]:
        position, velocity = 0.01 * jax.random.normal(key, (2, 2))
        return position + jnp.array([0, jnp.pi]), velocity

    def observe(physics: Physics) -> dict[str, Array]:
        position = [physics.qpos[0], physics.xmat[pole, Z, Z], physics.xmat[pole, X, Z]]
        return {"position": jnp.stack(position), "velocity": physics.qvel}

    def reward(physics: Physics, action: Array) -> Array:
        upright = (1 + physics.xmat[pole, Z, Z]) / 2
        central = (1 + bell(physics.qpos[0] / 2)) / 2
        slow = (1 + bell(physics.qvel[1] / 5)) / 2
        gentle = (4 + jnp.maximum(1 - jnp.square(action[0]), 0)) / 5
        return upright * central * slow * gentle

    return Task(model, start, observe, reward)
