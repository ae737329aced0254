"""A planar biped that must get up, and then stand or walk."""

import jax.numpy as jnp

from jaxgac.envs.suite.common import X, Z, bell, load_model, random_pose
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key

_STANDING_HEIGHT = 1.2


def _walker(speed: float | None) -> Task:
    model = load_model("walker")
    torso = model.body("torso").id
    forward_speed = model.sensor("torso_subtreelinvel").adr[0] + X

    def start(key: Key) -> tuple[Array, Array]:
        return random_pose(model, key, free_hinges=True), jnp.zeros(model.nv)

    def observe(physics: Physics) -> dict[str, Array]:
        return {
            "orientations": physics.xmat[1:, X, ::Z],
            "height": physics.xpos[torso, Z],
            "velocity": physics.qvel,
        }

    def reward(physics: Physics, action: Array) -> Array:
        tall = bell(2 * jnp.maximum(1 - physics.xpos[torso, Z] / _STANDING_HEIGHT, 0))
        upright = (1 + physics.xmat[torso, Z, Z]) / 2
        standing = (3 * tall + upright) / 4
        if speed is None:
            return standing
        return standing * (1 + 5 * jnp.clip(physics.sensordata[forward_speed] / speed, 0, 1)) / 6

    return Task(model, start, observe, reward, substeps=10)


def stand() -> Task:
    return _walker(speed=None)


def walk() -> Task:
    return _walker(speed=1.0)
