"""Many copies of a simulator, stepped together, each starting afresh when its episode ends."""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.envs.render import View
from jaxgac.parallel import anywhere
from jaxgac.types import Array, EnvSpec, Key, PyTree, Transition, select


class EnvState(NamedTuple):
    """Every field has a leading axis over environments."""

    observation: Array
    physics: PyTree  # The simulator's own state.
    step: Array
    key: Array  # Raw key data, from which the next start state is drawn.


class Outcome(NamedTuple):
    physics: PyTree
    observation: Array
    reward: Array | None
    terminated: Array
    truncated: Array | bool = False  # By the simulator's own limit.
    failed: Array | bool = False  # In a way that the observation and the reward do not show.


def blown_up(values: Array) -> Array:
    """For each row, whether it holds a NaN, or a number beyond the 1e10 at which MuJoCo gives up."""
    if values.dtype == jnp.uint8:
        return jnp.zeros(len(values), bool)
    return ~(jnp.abs(values) < 1e10).reshape(len(values), -1).all(1)


class Simulator(NamedTuple):
    """What every kind of task comes down to. Its functions take a leading axis over environments.

    Attributes:
        start: `(keys, physics, ended) -> (physics, observation)`. Only the rows that `ended` are used. At a
            reset, `physics` is None.
        move: `(physics, action, keys) -> Outcome`.
        success: `(physics) -> bool`, if the task defines it.
        pose: `(physics) -> joint positions`, if it has any.
        draw: `(physics) -> image` of the first environment, on the host.
        view: the MuJoCo model whose joints `pose` gives, if there is one.
        on_host: whether the state lives outside JAX, where it can be neither saved nor copied.
    """

    spec: EnvSpec
    backend: str
    start: Callable[[Key, PyTree, Array], tuple[PyTree, Array]]
    move: Callable[[PyTree, Array, Key], Outcome]
    has_reward: bool = True
    success: Callable[[PyTree], Array] | None = None
    pose: Callable[[PyTree], Array] | None = None
    draw: Callable[[PyTree], np.ndarray] | None = None
    on_host: bool = False
    view: View | None = None


class Env(NamedTuple):
    """Functions over `num_envs` environments, for use under `jit`. Actions are in the task's own units.

    Attributes:
        reset: `(key) -> state`.
        step: `(state, action) -> (state, transition)`. Where an episode ends, the transition keeps its last
            observation and the state holds the next episode's first.
            A step that `failed` ends its episode, and its numbers are zeros.
        advance: `step` without the restart.
    """

    task: str
    spec: EnvSpec
    num_envs: int
    backend: str
    reset: Callable[[Key], EnvState]
    step: Callable[[EnvState, Array], tuple[EnvState, Transition]]
    advance: Callable[[EnvState, Array], tuple[EnvState, Transition]]
    simulator: Simulator


def without_reward(env: Env) -> Env:
    """So that not even a reward's failure can reach a method that must not see it."""
    move = env.simulator.move
    blind = env.simulator._replace(move=lambda *inputs: move(*inputs)._replace(reward=None), has_reward=False)
    return vectorize(env.task, blind, env.num_envs)


def vectorize(name: str, simulator: Simulator, num_envs: int) -> Env:
    spec = simulator.spec

    def start(key_data: Array, physics: PyTree, ended: Array) -> EnvState:
        keys = jax.vmap(jax.random.split)(jax.random.wrap_key_data(key_data))
        physics, observation = simulator.start(keys[:, 1], physics, ended)
        return EnvState(
            observation, physics, jnp.zeros(len(keys), jnp.int32), jax.random.key_data(keys[:, 0])
        )

    def reset(key: Key) -> EnvState:
        return start(jax.random.key_data(jax.random.split(key, num_envs)), None, jnp.ones(num_envs, bool))

    def advance(state: EnvState, action: Array) -> tuple[EnvState, Transition]:
        chex.assert_shape(action, (len(state.step), spec.action_size))
        action = action.astype(jnp.float32)
        # Streams 0 and 1 of the key are the next episode's.
        keys = jax.vmap(jax.random.fold_in)(jax.random.wrap_key_data(state.key), state.step + 2)
        outcome = simulator.move(state.physics, action, keys)
        numbers: PyTree = state.observation, action, outcome.reward, outcome.observation
        failed = jnp.stack([blown_up(x) for x in jax.tree.leaves(numbers)]).any(0) | outcome.failed
        numbers = select(failed, jax.tree.map(jnp.zeros_like, numbers), numbers)  # 0 * NaN would be NaN.
        terminated = outcome.terminated & ~failed
        truncated = ((state.step + 1 >= spec.episode_length) | outcome.truncated | failed) & ~terminated
        transition = Transition._make((*numbers, terminated, truncated, state.step, failed))
        return EnvState(outcome.observation, outcome.physics, state.step + 1, state.key), transition

    def step(state: EnvState, action: Array) -> tuple[EnvState, Transition]:
        state, transition = advance(state, action)
        ended = transition.terminated | transition.truncated

        def restart() -> EnvState:
            return select(ended, start(state.key, state.physics, ended), state)

        # One branch for the whole batch: under `vmap` every step would pay for a start state.
        return jax.lax.cond(anywhere(ended), restart, lambda: state), transition

    return Env(
        name, spec, num_envs, simulator.backend, jax.jit(reset), jax.jit(step), jax.jit(advance), simulator
    )
