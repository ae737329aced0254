"""A learned reward in place of an environment's own, for another library to optimise."""

import sys
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.envs.brax_envs import take_model
from jaxgac.errors import InputError
from jaxgac.training.run import Run
from jaxgac.types import Array, named_parts


def with_reward(env: Any, run: Run, *, discount: float | None = None) -> Any:
    """Wraps a Gymnasium or brax environment so that it pays the run's learned reward.

    The environment's own reward stays under `task_reward`, in Gymnasium's `info` or brax's `metrics`. A true
    terminal also pays for the absorbing state that follows it, at the `discount` of the library that will
    learn, which is by default the run's.
    """
    run.reward_learner  # noqa: B018  Refuses a run that has no reward.
    if run.config.spec.image:
        raise InputError(
            f"The reward of {run.path} reads its own camera's images. Use train with reward=RUN."
        )
    discount = run.config.settings.agent.discount if discount is None else discount
    if not 0 <= discount < 1:
        raise InputError(f"discount must be at least 0 and less than 1, not {discount}.")
    after_end = (run.absorbing_reward or 0.0) * discount / (1 - discount)
    if isinstance(env, gymnasium.Env):
        return GymnasiumReward(env, run, after_end)
    if "brax.envs" in sys.modules and isinstance(env, sys.modules["brax.envs"].Env):
        return _brax_reward(env, run, after_end)
    raise InputError(
        f"Give one Gymnasium or brax environment, not {type(env).__name__}. Vectorise it afterwards."
    )


def _flat(observation: Any, run: Run, numpy: Any) -> Any:
    """Joins a dict's parts in the run's order, whatever order they come in."""
    parts, names = named_parts(observation), [name for name, _ in run.config.spec.observation_layout]
    return numpy.concatenate(
        [numpy.ravel(parts[name]) for name in (names if set(names) == set(parts) else parts)]
    )


class GymnasiumReward(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, run: Run, after_end: float) -> None:
        super().__init__(env)
        self._run, self._after_end = run, after_end

    def reset(self, **options: Any) -> tuple[Any, dict]:
        observation, info = self.env.reset(**options)
        self._observation = self._flatten(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observation, own, terminated, truncated, info = self.env.step(action)
        before, self._observation = self._observation, self._flatten(observation)
        reward = float(self._run.reward(before, np.ravel(action), self._observation))
        return (
            observation,
            reward + terminated * self._after_end,
            terminated,
            truncated,
            info | {"task_reward": own},
        )

    def _flatten(self, observation: Any) -> np.ndarray:
        def parts(space: gymnasium.Space, value: Any) -> Any:
            if isinstance(space, gymnasium.spaces.Dict):
                return {name: parts(part, value[name]) for name, part in space.items()}
            return gymnasium.spaces.flatten(space, value)

        return _flat(parts(self.observation_space, observation), self._run, np)


def _brax_reward(env: Any, run: Run, after_end: float) -> Any:
    from brax import envs

    if hasattr(env, "episode_length") or hasattr(env, "batch_size"):
        raise InputError("Wrap brax's plain environment, from get_environment, before its training wrappers.")

    take_model(env)

    class BraxReward(envs.Wrapper):
        def reset(self, rng: jax.Array) -> Any:
            state = self.env.reset(rng)
            return state.replace(metrics=state.metrics | {"task_reward": state.reward})

        def step(self, state: Any, action: Array) -> Any:
            after = self.env.step(state, action)
            reward = run.reward(_flat(state.obs, run, jnp), action, _flat(after.obs, run, jnp))
            metrics = after.metrics | {"task_reward": after.reward}
            return after.replace(reward=reward + after.done * after_end, metrics=metrics)

    return BraxReward(env)
