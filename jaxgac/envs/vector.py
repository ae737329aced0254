"""Many copies of a task, stepped together, each starting afresh when its episode ends."""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import mujoco

from jaxgac.envs.task import STATE_FIELDS, Advance, Physics, Task
from jaxgac.parallel import anywhere
from jaxgac.types import Array, EnvSpec, Key, Transition, select


class EnvState(NamedTuple):
    """Every field has a leading axis over environments."""

    observation: Array
    physics: Physics
    step: Array
    key: Array  # Raw key data, from which the next start state is drawn.


class Env(NamedTuple):
    """Pure functions over `num_envs` environments. Actions are in the task's own units.

    Attributes:
        reset: `(key) -> state`.
        step: `(state, action) -> (state, transition)`. Where an episode ends, the transition keeps its last
            observation and the state holds the next episode's first.
        advance: `step` without the restart.
    """

    task: str
    spec: EnvSpec
    num_envs: int
    backend: str
    reset: Callable[[Key], EnvState]
    step: Callable[[EnvState, Array], tuple[EnvState, Transition]]
    advance: Callable[[EnvState, Array], tuple[EnvState, Transition]]


def describe(task: Task) -> EnvSpec:
    """Works out a task's spec without compiling anything."""
    data = mujoco.MjData(task.model)
    layout: list[tuple[str, int]] = []
    fields = {name: getattr(data, name) for name in Physics._fields} | {"xmat": data.xmat.reshape(-1, 3, 3)}

    def note_layout(physics: Physics) -> None:
        # Read inside the trace, because JAX sorts the keys of a dict that it returns.
        layout.extend((name, part.size) for name, part in task.observe(physics).items())

    jax.eval_shape(note_layout, Physics(**fields))
    low, high = task.model.actuator_ctrlrange.T.tolist()
    return EnvSpec(tuple(layout), tuple(low), tuple(high), task.episode_length)


def vectorize(task: Task, simulate: Advance, num_envs: int, backend: str) -> Env:
    """Runs `num_envs` copies of `task` on the physics of `simulate`."""
    spec, model = describe(task), task.model

    def observe(physics: Physics) -> Array:
        return jnp.concatenate([part.ravel() for part in task.observe(physics).values()], dtype=jnp.float32)

    @jax.vmap
    def start(key_data: Array) -> EnvState:
        key, start_key = jax.random.split(jax.random.wrap_key_data(key_data))
        qpos, qvel = task.start(start_key)
        fields = {
            "qpos": qpos,
            "qvel": qvel,
            "act": jnp.zeros(model.na),
            "qacc_warmstart": jnp.zeros(model.nv),
        }
        fields = {name: jnp.asarray(value, jnp.float32) for name, value in fields.items()}
        physics = simulate(fields, jnp.zeros(model.nu, jnp.float32), task.settle_steps)
        return EnvState(observe(physics), physics, jnp.zeros((), jnp.int32), jax.random.key_data(key))

    @jax.vmap
    def move(state: EnvState, action: Array) -> tuple[EnvState, Transition]:
        fields = {name: getattr(state.physics, name) for name in STATE_FIELDS}
        physics = simulate(fields, action, task.substeps)
        transition = Transition(
            observation=state.observation,
            action=action,
            reward=task.reward(physics, action).astype(jnp.float32),
            next_observation=observe(physics),
            terminated=jnp.zeros((), bool),
            truncated=state.step + 1 >= task.episode_length,
            step=state.step,
        )
        return EnvState(transition.next_observation, physics, state.step + 1, state.key), transition

    def reset(key: Key) -> EnvState:
        return start(jax.random.key_data(jax.random.split(key, num_envs)))

    def advance(state: EnvState, action: Array) -> tuple[EnvState, Transition]:
        chex.assert_shape(action, (len(state.step), spec.action_size))
        return move(state, action.astype(jnp.float32))

    def step(state: EnvState, action: Array) -> tuple[EnvState, Transition]:
        state, transition = advance(state, action)
        ended = transition.terminated | transition.truncated
        # One branch for the whole batch: under `vmap` every step would pay for a start state.
        state = jax.lax.cond(anywhere(ended), lambda: select(ended, start(state.key), state), lambda: state)
        return state, transition

    return Env(task.name, spec, num_envs, backend, jax.jit(reset), jax.jit(step), jax.jit(advance))
