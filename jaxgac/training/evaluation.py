"""Whole episodes of a policy without noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.envs import Env, EnvState
from jaxgac.training.methods import Learner, Model
from jaxgac.types import Array, Key, PyTree, Transition, select


class Episodes(NamedTuple):
    """Arrays of shape [episodes, steps, ...]."""

    transitions: Transition
    valid: Array  # False past the end of an episode that ended early.
    notes: PyTree  # Whatever the player noted at each step.
    poses: tuple[Array, Array]  # Joint positions before and after each step.

    def total(self, values: Array) -> Array:
        """Sums [episodes, steps, ...] values over each episode."""
        return select(self.valid, values, jnp.zeros_like(values)).sum(1)


class Evaluation(NamedTuple):
    """The task's own return in each episode."""

    returns: list[float]
    task: str
    backend: str

    @property
    def return_mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def return_std(self) -> float:
        return float(np.std(self.returns))

    def __str__(self) -> str:
        return f"return {self.return_mean:.0f}"

    def as_row(self) -> dict[str, float]:
        return {"eval/return_mean": self.return_mean, "eval/return_std": self.return_std}

    def as_dict(self) -> dict[str, Any]:
        return {"return_mean": self.return_mean, "return_std": self.return_std, **self._asdict()}


def evaluation_key(seed: Array | int) -> Key:
    """Start states for evaluation, from another stream than any that training draws from."""
    return jax.random.fold_in(jax.random.key(seed), 2**31)


def play(env: Env, choose: Callable[[Array, Key], tuple[Array, PyTree]], key: Key) -> Episodes:
    """Plays one episode in each environment. `choose(observation, key)` gives the action, and notes."""

    def step(carry: tuple[EnvState, Array], key: Key) -> tuple[tuple[EnvState, Array], Episodes]:
        state, going = carry
        action, notes = choose(state.observation, key)
        after, transition = env.advance(state, action)
        ended = transition.terminated | transition.truncated
        return (after, going & ~ended), Episodes(
            transition, going, notes, (state.physics.qpos, after.physics.qpos)
        )

    keys = jax.random.split(jax.random.fold_in(key, 1), env.spec.episode_length)
    _, episodes = jax.lax.scan(step, (env.reset(key), jnp.ones(env.num_envs, bool)), keys)
    return jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), episodes)


def make_evaluator(env: Env, learner: Learner) -> Callable[[Model, int], Evaluation]:
    """Returns a function that scores a model from a seed's start states, and compiles once."""

    @jax.jit
    def rewards(model: Model, seed: Array) -> Array | None:
        return play(env, lambda x, _: (learner.act(model, x), None), evaluation_key(seed)).transitions.reward

    return lambda model, seed: Evaluation(
        np.asarray(rewards(model, np.int32(seed)), np.float64).sum(1).tolist(), env.task, env.backend
    )
