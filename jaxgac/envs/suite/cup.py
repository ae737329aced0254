"""A cup that must swing up a ball on a string, and catch it."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.envs.suite.common import Z, capsule_gaps, first_clear, load_model
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key


def catch() -> Task:
    model = load_model("ball_in_cup")
    cup, ball, target = model.body("cup"), model.body("ball"), model.site("target")
    radius = model.geom("ball").size[0]

    def start(key: Key) -> tuple[Array, Array]:
        def draw(key: Key) -> tuple[Array, Array]:
            offset = jax.random.uniform(key, (2,), minval=np.array([-0.2, 0.2]), maxval=np.array([0.2, 0.5]))
            gaps = capsule_gaps(model, cup.id, offset + (ball.pos - cup.pos)[::Z])
            return jnp.concatenate([jnp.zeros(2), offset]), gaps.min() > radius

        return first_clear(draw, key), jnp.zeros(model.nv)

    def reward(physics: Physics, action: Array) -> Array:
        gap = physics.xpos[cup.id] + target.pos - physics.xpos[ball.id]
        return (jnp.abs(gap) < target.size - radius)[::Z].all()

    return Task(model, start, lambda x: {"position": x.qpos, "velocity": x.qvel}, reward, substeps=10)
