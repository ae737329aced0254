"""Whole episodes of a policy, and how good they are."""

import functools
import logging
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.loading import load_demos
from jaxgac.envs import Env, EnvState
from jaxgac.parallel import anywhere
from jaxgac.training.methods import Learner, Model
from jaxgac.types import Array, Key, PyTree, Transition, select

logger = logging.getLogger(__name__)
_COMPARED = 4096  # The most states on each side of a distance.


class Episodes(NamedTuple):
    """Arrays of shape [episodes, steps, ...], which are zero past the end of an episode."""

    transitions: Transition
    valid: Array
    notes: PyTree  # Whatever the player noted at each step.
    poses: tuple[Array, Array] | None  # Joint positions before and after each step.
    success: Array | None  # True at the last step of an episode that succeeded.

    def as_demos(self, **origin: str | None) -> Demonstrations:
        valid = np.asarray(self.valid)
        last = valid & ~np.pad(valid[:, 1:], ((0, 0), (0, 1)))
        steps, poses = jax.tree.map(lambda x: np.asarray(x)[valid], (self.transitions, self.poses))
        return load_demos(
            {
                "observations": steps.observation,
                "actions": steps.action,
                "rewards": steps.reward,
                "next_observations": steps.next_observation,
                "terminals": steps.terminated,
                "timeouts": last[valid] & ~steps.terminated,
                **origin,
                **dict(zip(("qpos", "next_qpos"), poses or (), strict=False)),
            }
        )


class Evaluation(NamedTuple):
    """How a policy did.

    Attributes:
        returns: the task's own, in each episode. None if the task has no reward.
        figures: `success_rate` if the task defines success. Without a reward, or where demonstrations are
            given, also `state_distance`, `random_state_distance` and `reward_ranking`.
        held_out: whether `reward_ranking` is of demonstrations that the run did not learn from.
    """

    returns: list[float] | None
    task: str
    backend: str
    figures: dict[str, float] = {}  # noqa: RUF012
    held_out: bool | None = None

    @property
    def return_mean(self) -> float | None:
        return None if self.returns is None else float(np.mean(self.returns))

    @property
    def return_std(self) -> float | None:
        return None if self.returns is None else float(np.std(self.returns))

    def __str__(self) -> str:
        if self.returns is not None:
            return f"return {self.return_mean:.0f}"
        return ", ".join(f"{name} {value:.2f}" for name, value in list(self.figures.items())[:1])

    def as_row(self) -> dict[str, float]:
        row = {"return_mean": self.return_mean, "return_std": self.return_std, **self.figures}
        return {f"eval/{name}": value for name, value in row.items() if value is not None}

    def as_dict(self) -> dict[str, Any]:
        named = {
            name: getattr(self, name) for name in ("return_mean", "return_std", "returns", "task", "backend")
        }
        return named | self.figures | ({} if self.held_out is None else {"held_out": self.held_out})


def evaluation_key(seed: Array | int) -> Key:
    """Start states for evaluation, from another stream than any that training draws from."""
    return jax.random.fold_in(jax.random.key(seed), 2**31)


def play(
    env: Env, choose: Callable[[Array, Key], tuple[Array, PyTree]], key: Key, steps: int | None = None
) -> Episodes:
    """Plays one episode, or its first `steps`, in each environment.

    `choose(observation, key)` gives the action, and notes.
    """
    pose, success = env.simulator.pose, env.simulator.success

    def step(carry: tuple[EnvState, Array], key: Key) -> tuple[tuple[EnvState, Array], Episodes]:
        state, going = carry
        action, notes = choose(state.observation, key)
        after, transition = env.advance(state, action)
        ended = transition.terminated | transition.truncated
        assert transition.failed is not None
        poses = (pose(state.physics), pose(after.physics)) if pose else None
        row = Episodes(
            transition._replace(failed=going & transition.failed),
            going & ~transition.failed,
            notes,
            poses,
            ended & success(after.physics) if success else None,
        )
        if env.spec.terminates:
            after, row = select(going, (after, row), (state, jax.tree.map(jnp.zeros_like, row)))
        return (after, going & ~ended), row

    def step_if_any(carry: tuple[EnvState, Array], key: Key) -> tuple[tuple[EnvState, Array], Episodes]:
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, carry, key)[1])
        return jax.lax.cond(anywhere(carry[1]), step, lambda carry, _: (carry, blank), carry, key)

    keys = jax.random.split(jax.random.fold_in(key, 1), env.spec.episode_length)[:steps]
    _, episodes = jax.lax.scan(
        step_if_any if env.spec.terminates else step, (env.reset(key), jnp.ones(env.num_envs, bool)), keys
    )
    return jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), episodes)


def play_at_random(env: Env, seed: Array | int, steps: int | None = None) -> Episodes:
    def choose(observation: Array, key: Key) -> tuple[Array, None]:
        unit = jax.random.uniform(key, (env.num_envs, env.spec.action_size), jnp.float32, -1, 1)
        return env.spec.to_task_units(unit), None

    return play(env, choose, evaluation_key(seed), steps)


def record(env: Env, policy: Callable[[Array], Array], seed: int = 0) -> Demonstrations:
    """Plays one episode in each environment. `policy` maps rows of observations to actions, in JAX."""
    played = jax.jit(lambda key: play(env, lambda x, _: (policy(x), None), key))(evaluation_key(seed))
    return played.as_demos(task=None if env.task == "custom" else env.task, backend=env.backend)


def make_evaluator(
    env: Env, learner: Learner, demos: Demonstrations | None = None, held_out: Demonstrations | None = None
) -> Callable[[Model, int], Evaluation]:
    """Returns a function that scores a model from a seed's start states, and compiles once.

    With `demos`, it also measures how close the policy is to them, and how the reward ranks `held_out`.
    """

    @jax.jit
    def played(model: Model, seed: Array) -> tuple:
        episodes = play(env, lambda x, _: (learner.act(model, x), None), evaluation_key(seed))
        visited = None if demos is None else (episodes.transitions.next_observation, episodes.valid)
        return episodes.transitions.reward, episodes.success, episodes.transitions.failed, visited

    @functools.cache
    def at_random(seed: int) -> Demonstrations:
        return jax.jit(functools.partial(play_at_random, env))(seed).as_demos()

    reward_fn, see = jax.jit(learner.raw_reward), jax.jit(learner.see)

    def mean_rewards(model: Model, logs: Demonstrations) -> np.ndarray:
        actions = np.zeros(env.spec.action_size, np.float32) if logs.actions is None else logs.actions
        rewards = np.asarray(reward_fn(model, logs.observations, actions, logs.next_observations), float)
        return np.add.reduceat(rewards, logs.starts) / logs.lengths

    def evaluate(model: Model, seed: int) -> Evaluation:
        rewards, success, failed, visited = jax.device_get(played(model, np.int32(seed)))
        figures = {} if success is None else {"success_rate": float(success.any(1).mean())}
        if failed.any():
            figures["failed_episodes"] = int(failed.sum())
            logger.warning("Note: the simulator blew up in %d episodes, which end there.", failed.sum())
        if demos is not None:
            shown, own, random = (
                see(model, x[:: -(-len(x) // _COMPARED)])
                for x in (demos.next_observations, visited[0][visited[1]], at_random(seed).next_observations)
            )
            figures["state_distance"] = state_distance(own, shown)
            figures["random_state_distance"] = state_distance(random, shown)
            if learner.reward:
                gaps = mean_rewards(model, held_out or demos)[:, None] - mean_rewards(model, at_random(seed))
                figures["reward_ranking"] = float(np.heaviside(gaps, 0.5).mean())
        returns = None if rewards is None else rewards.sum(1, dtype=np.float64).tolist()
        unseen = held_out is not None if "reward_ranking" in figures else None
        return Evaluation(returns, env.task, env.backend, figures, unseen)

    return evaluate


def state_distance(states: Any, others: Any) -> float:
    """The mean distance from a state to the nearest of the other side, both ways, per entry."""
    from scipy import spatial  # Slow to import, and a task with a reward does not need it.

    distances = spatial.distance.cdist(states, others) / math.sqrt(states.shape[1])
    return float(distances.min(0).mean() + distances.min(1).mean()) / 2
