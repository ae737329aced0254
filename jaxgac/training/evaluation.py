"""Whole episodes of a policy without noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.envs import Env, EnvState
from jaxgac.training.methods import Learner, Model
from jaxgac.types import Array, Key, Transition


class Episodes(NamedTuple):
    """Arrays of shape [episodes, steps, ...]."""

    transitions: Transition
    qpos: Array
    next_qpos: Array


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

    def as_dict(self) -> dict[str, Any]:
        return {"return_mean": self.return_mean, "return_std": self.return_std, **self._asdict()}


def evaluation_key(seed: int) -> Key:
    """Start states for evaluation, from another stream than any that training draws from."""
    return jax.random.fold_in(jax.random.key(seed), 2**31)


def play(env: Env, learner: Learner, model: Model, key: Key) -> Episodes:
    """Plays one episode in each environment."""

    def step(state: EnvState, _: None) -> tuple[EnvState, Episodes]:
        after, transition = env.advance(state, learner.act(model, state.observation))
        return after, Episodes(transition, state.physics.qpos, after.physics.qpos)

    _, episodes = jax.lax.scan(step, env.reset(key), length=env.spec.episode_length)
    return jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), episodes)


def make_evaluator(env: Env, learner: Learner, seed: int) -> Callable[[Model], Evaluation]:
    """Returns a function that scores models, always from the same start states, and compiles once."""

    @jax.jit
    def rewards(model: Model) -> Array | None:
        return play(env, learner, model, evaluation_key(seed)).transitions.reward

    return lambda model: Evaluation(
        np.asarray(rewards(model), np.float64).sum(1).tolist(), env.task, env.backend
    )
