"""A planar body on one leg, which must get up and stand."""

import jax.numpy as jnp

from jaxgac.envs.suite.common import Z, load_model, random_pose, sensed
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key

_STANDING_HEIGHT = 0.6


def stand() -> Task:
    model = load_model("hopper")
    torso, foot = model.body("torso").id, model.body("foot").id

    def start(key: Key) -> tuple[Array, Array]:
        return random_pose(model, key, free_hinges=True), jnp.zeros(model.nv)

    def observe(physics: Physics) -> dict[str, Array]:
        touch = jnp.log1p(sensed(model, physics, "touch_toe", "touch_heel"))
        return {"position": physics.qpos[1:], "velocity": physics.qvel, "touch": touch}

    def reward(physics: Physics, action: Array) -> Array:
        height = physics.more["xipos"][torso, Z] - physics.more["xipos"][foot, Z]
        return (height >= _STANDING_HEIGHT) * (1 - jnp.minimum(jnp.square(action), 1).mean() / 5)

    return Task(model, start, observe, reward, substeps=4, reads=("xipos",))
