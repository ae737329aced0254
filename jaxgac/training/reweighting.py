"""Counterfactuals for a trained run: the policy's own actions, reweighted by their Bellman scores."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.envs import EnvState
from jaxgac.errors import InputError, check_name, number
from jaxgac.score.estimators import closed_form_score
from jaxgac.score.prediction import Prediction, Trust
from jaxgac.training.evaluation import evaluation_key
from jaxgac.training.run import Run
from jaxgac.types import Array, Key, PyTree, Transition, path_name

_CANDIDATES = 32  # Actions drawn from the policy at each step, of which one is taken.


def _parameters(run: Run) -> dict[str, np.ndarray]:
    """What can be changed, as zeros: the reward network's weights, and a coefficient on each input."""
    spec = run.config.spec
    sizes = {**dict(spec.observation_layout), "action": spec.action_size}
    weights = {path_name(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(run.reward_parameters)}
    return {name: np.zeros(shape, np.float32) for name, shape in (sizes | weights).items()}


def _parse(
    change: Mapping[str, Any], arrays: dict[str, np.ndarray]
) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Adds each change, such as `velocity[1]`, to `arrays`, and returns where it went."""
    places = {}
    for text, delta in change.items():
        match = re.fullmatch(r"(.*?)(?:\[([\d,]*)\])?", text.replace(" ", ""))
        assert match
        check_name("parameter", name := match[1], arrays)
        index, shape = tuple(int(i) for i in (match[2] or "").split(",") if i), arrays[name].shape
        if len(index) > len(shape) or any(i >= size for i, size in zip(index, shape, strict=False)):
            raise InputError(f"{text} is out of range: {name} has shape {shape}.")
        arrays[name][index] += number(text, delta)
        places[text] = name, index
    return places


def predict(run: Run, change: Mapping[str, Any], episodes: int) -> Prediction:
    """Plays the noisy policy, and then its reweighted form with the same start states and noise."""
    model, spec, learner, rewards = run.model, run.config.spec, run.learner, run.reward_learner
    deltas = _parameters(run)
    places = _parse(change, deltas)
    env, policy = run.env(episodes), learner.agent.policy(model.agent)
    parts = [*(name for name, _ in spec.observation_layout), "action"]
    borders = np.cumsum([size for _, size in spec.observation_layout])
    coefficients = np.concatenate([deltas[name] for name in parts])

    def inputs(steps: Transition) -> Array:
        """The state reached and the action taken, back in the task's units."""
        reached = model.normalizer.mean + model.normalizer.std * steps.next_observation
        return jnp.concatenate([reached, spec.to_task_units(steps.action)], -1)

    def reward_fn(amount: Array, steps: Transition) -> Array:
        theta = jax.tree.map_with_path(
            lambda path, leaf: leaf + amount * deltas[path_name(path)], run.reward_parameters
        )
        return (
            rewards.reward(theta, steps.observation, steps.action, steps.next_observation)
            + amount * inputs(steps) @ coefficients
        )

    # With the whole change as its one parameter, this reward's score is `score . change`.
    sample, ridge = model.normalizer.transition(run.sample), run.config.settings.reward.ridge
    score = closed_form_score(reward_fn, jnp.zeros(()), policy, sample, ridge)

    def choose(amount: Array, observation: Array, key: Key) -> tuple[Array, PyTree]:
        action_key, choice_key = jax.random.split(key)
        candidates = policy.sample(
            jnp.broadcast_to(observation, (_CANDIDATES, *observation.shape)), action_key
        )
        shift = amount * jax.vmap(score, (None, 0))(observation, candidates)
        shift -= shift.mean()
        weights = jax.nn.softmax(shift)
        signs = (
            weights @ shift**2,
            weights @ shift**4,
            weights @ jax.nn.log_softmax(shift) + np.log(_CANDIDATES),
        )
        return candidates[jax.random.categorical(choice_key, shift)], signs

    @jax.jit
    def play(amount: Array, key: Key) -> tuple[dict[str, Array], PyTree]:
        def step(state: EnvState, key: Key) -> tuple[EnvState, PyTree]:
            keys = jax.random.split(key, episodes)
            action, signs = jax.vmap(functools.partial(choose, amount))(
                model.normalizer(state.observation), keys
            )
            state, steps = env.advance(state, spec.to_task_units(action))
            return state, (model.normalizer.transition(steps)._replace(action=action), signs)

        keys = jax.random.split(jax.random.fold_in(key, 1), spec.episode_length)
        _, (steps, signs) = jax.lax.scan(step, env.reset(key), keys)
        means = dict(zip(parts, jnp.split(inputs(steps).mean((0, 1)), borders), strict=True))
        statistics = {
            "return_mean": steps.reward.sum(0).mean(),
            "learned_reward": reward_fn(jnp.zeros(()), steps).mean(),
        }
        statistics |= {
            f"mean_{text}": means[name][index].mean()
            for text, (name, index) in places.items()
            if name in means
        }
        return statistics, jax.tree.map(jnp.mean, signs)

    key = evaluation_key(run.config.seed)
    (baseline, _), (predicted, signs) = (
        jax.tree.map(float, play(np.float32(amount), key)) for amount in (0, 1)
    )
    note = (
        f"Both columns are means over {episodes} episodes of the policy with its noise. The trust line "
        "covers only the step's size: learned scores can be wrong, even in sign, for a term in the state."
    )
    return Prediction(
        {text: float(delta) for text, delta in change.items()},
        baseline,
        predicted,
        Trust.of(signs[:2], signs[2]),
        notes=(note,),
    )
