"""Poles on a cart, paid for each step that they stay up. `-v2` pays for the step of the fall too."""

import jax.numpy as jnp

from jaxgac.envs.gym.common import load_model, near_rest
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array


def single(old: bool) -> Task:
    model = load_model("inverted_pendulum", old)

    def up(physics: Physics) -> Array:
        return jnp.abs(physics.qpos[1]) <= 0.2

    return Task(
        model,
        near_rest(model, 0.01, normal_speeds=False),
        lambda physics: {"position": physics.qpos, "velocity": physics.qvel},
        lambda physics, action: up(physics) | old,
        substeps=2,
        terminated=lambda physics: ~up(physics),
        refresh=False,
    )


def double(old: bool) -> Task:
    model = load_model("inverted_double_pendulum", old)

    def up(physics: Physics) -> Array:
        return physics.more["site_xpos"][0, 2] > 1

    def observe(physics: Physics) -> dict[str, Array]:
        cart, angles = physics.qpos[:1], physics.qpos[1:]
        return {
            "position": jnp.concatenate([cart, jnp.sin(angles), jnp.cos(angles)]),
            "velocity": jnp.clip(physics.qvel, -10, 10),
            "constraint_forces": jnp.clip(physics.more["qfrc_constraint"][: 3 if old else 1], -10, 10),
        }

    def reward(physics: Physics, action: Array) -> Array:
        (x, _, height), (_, lower, upper) = physics.more["site_xpos"][0], physics.qvel
        return 10 * (up(physics) | old) - 0.01 * x**2 - (height - 2) ** 2 - 1e-3 * lower**2 - 5e-3 * upper**2

    return Task(
        model,
        near_rest(model, 0.1, normal_speeds=True),
        observe,
        reward,
        substeps=5,
        terminated=lambda physics: ~up(physics),
        reads=("site_xpos", "qfrc_constraint"),
        refresh=False,
    )
