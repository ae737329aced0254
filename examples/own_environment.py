"""Your own simulator in pure JAX: a boat that must cross a gusty river to a jetty, where its episode ends.

python -m examples.own_environment [STEPS]
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp

import jaxgac
from jaxgac.envs import JaxTask

JETTY = jnp.array([1.0, 0.5])


def task() -> JaxTask:
    def step(position: jax.Array, action: jax.Array, key: jax.Array) -> jax.Array:
        return jnp.clip(position + 0.05 * action + 0.01 * jax.random.normal(key, (2,)), -1.5, 1.5)

    def arrived(position: jax.Array) -> jax.Array:
        return jnp.linalg.norm(position - JETTY) < 0.1

    return JaxTask(
        start=lambda key: jax.random.uniform(key, (2,), minval=-1, maxval=0),
        step=step,
        observe=lambda position: {"position": position},
        action_low=[-1, -1],
        action_high=[1, 1],
        episode_length=100,
        terminated=arrived,
        success=arrived,
    )


def main(steps: int = 16_000, **options: Any) -> jaxgac.Run:
    demos = jaxgac.record(jaxgac.make_env(task, 20), lambda position: jnp.tanh(5 * (JETTY - position)))
    # The episodes that `num_demos` leaves are held out, for the learned reward to rank.
    run = jaxgac.train(f"{__name__}:task", demos=demos, num_demos=10, steps=steps, **options)
    print(run.evaluate().figures)
    return run


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
