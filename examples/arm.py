"""Your own MJCF model as a task on both backends, with no reward: an arm that should reach a goal.

python -m examples.arm arm.npz
jaxgac train --task=examples.arm:task --demos=arm.npz --num_demos=10
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco

import jaxgac
from jaxgac.envs import Physics, Task

model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("arm.xml")))


def distance(physics: Physics) -> jax.Array:
    return jnp.linalg.norm(physics.xpos[model.body("hand").id] - model.geom("goal").pos)


def task() -> Task:
    return Task(
        model,
        start=lambda key: (jax.random.uniform(key, (2,), minval=-2, maxval=2), jnp.zeros(2)),  # qpos, qvel
        observe=lambda physics: {"angles": physics.qpos, "velocity": physics.qvel},
        success=lambda physics: distance(physics) < 0.05,
        substeps=2,
        episode_length=150,
    )


def scored() -> Task:
    """The same task with a reward, by which the benchmarks measure a return. GAC never sees it."""
    return task()._replace(reward=lambda physics, action: jnp.exp(-jnp.square(distance(physics) / 0.1)))


def demonstrator(observation: jax.Array) -> jax.Array:
    """A PD controller stands in for your own logs."""
    return jnp.clip(4 * (jnp.array([0.179, 1.543]) - observation[:, :2]) - 0.4 * observation[:, 2:], -2, 2)


if __name__ == "__main__":
    jaxgac.record(jaxgac.make_env(scored, 20), demonstrator).save(sys.argv[1])
