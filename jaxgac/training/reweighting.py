"""Counterfactuals for a trained run: the policy's own actions, reweighted by their Bellman scores."""

import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxgac.errors import InputError, check_name, check_range, number
from jaxgac.machine import check_memory
from jaxgac.score.on_policy import advantage_coefficients
from jaxgac.score.prediction import Prediction, Trust
from jaxgac.training.config import MAX_EPISODES
from jaxgac.training.evaluation import Episodes, evaluation_key, play
from jaxgac.training.run import Run
from jaxgac.types import Array, Key, Transition, path_name

_CANDIDATES = 16  # Actions drawn from the policy at each step, of which one is taken.


class _Choice(NamedTuple):
    typical: Array  # The candidates' mean features.
    centred: Array  # The taken one's, less that mean.
    signs: Array  # The second and fourth moments of the change in log-probability, and the divergence.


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


def predict(run: Run, change: Mapping[str, Any], episodes: int, task: str | None) -> Prediction:
    """Plays the noisy policy, fits the scores to those episodes, and plays the reweighted policy."""
    model, spec, rewards, policy = run.model, run.config.spec, run.reward_learner, run.scored_policy
    if spec.image:
        raise InputError(f"Counterfactuals are for runs on states, and {run.path} learned from pixels.")
    deltas = _parameters(run)
    places = _parse(change, deltas)
    check_range("episodes", episodes, 2, MAX_EPISODES)
    env = run.env(episodes, task)
    parts = [*(name for name, _ in spec.observation_layout), "action"]
    borders = np.cumsum([size for _, size in spec.observation_layout])
    coefficients = np.concatenate([deltas[name] for name in parts])

    def inputs(raw: Transition) -> Array:
        return jnp.concatenate([raw.next_observation, raw.action], -1)

    def changed_reward(amount: Array, raw: Transition) -> Array:
        theta = jax.tree.map_with_path(
            lambda path, leaf: leaf + amount * deltas[path_name(path)], run.reward_parameters
        )
        steps = model.normalizer.transition(raw)._replace(action=spec.from_task_units(raw.action))
        return rewards.payoff(theta, steps, policy.discount) + amount * inputs(raw) @ coefficients

    def choose(tilt: Array, observation: Array, key: Key) -> tuple[Array, _Choice]:
        action_key, choice_key = jax.random.split(key)
        seen = jnp.repeat(model.normalizer(observation)[:, None], _CANDIDATES, 1)
        candidates = policy.sample(seen, action_key)
        features = policy.features(seen, candidates)
        typical = features.mean(1)
        shift = (features - typical[:, None]) @ tilt
        weights = jax.nn.softmax(shift)
        taken = jnp.arange(episodes), jax.random.categorical(choice_key, shift)
        terms = jnp.stack([shift**2, shift**4, jax.nn.log_softmax(shift) + np.log(_CANDIDATES)], -1)
        signs = (weights[..., None] * terms).sum(1)
        return spec.to_task_units(candidates[taken]), _Choice(typical, features[taken] - typical, signs)

    @jax.jit
    def fit(played: Episodes) -> tuple[Array, Array]:
        """With the whole change as the reward's one parameter, the score is `score . change`."""
        raw, (typical, centred, _) = played.transitions, played.notes
        gradient = jax.jvp(lambda amount: changed_reward(amount, raw), (0.0,), (1.0,))[1][..., None]
        data = typical, centred, gradient, jnp.where(raw.terminated, 0, policy.discount), played.valid
        halves = jnp.hstack([advantage_coefficients(*(x[half::2] for x in data)) for half in (0, 1)])
        first, second = jnp.moveaxis(played.valid[..., None] * (centred @ halves), -1, 0)
        size = jnp.linalg.norm(first) * jnp.linalg.norm(second)
        return halves.mean(1) / policy.temperature, jnp.where(size > 0, (first * second).sum() / size, 1)

    def statistics(played: Episodes) -> dict[str, np.ndarray]:
        """One value for each episode."""
        raw, lengths = played.transitions, played.valid.sum(1)
        means = dict(zip(parts, jnp.split(inputs(raw).sum(1) / lengths[:, None], borders, 1), strict=True))
        found = {} if raw.reward is None else {"return_mean": raw.reward.sum(1)}
        found["learned_reward"] = (
            played.valid * run.reward(raw.observation, raw.action, raw.next_observation)
        ).sum(1) / lengths
        for text, (name, index) in places.items():
            if name in means:
                found[f"mean_{text}"] = means[name][:, *index].reshape(episodes, -1).mean(1)
        return {name: np.asarray(values, float) for name, values in found.items()}

    key = evaluation_key(run.config.seed)
    play_tilted = jax.jit(lambda tilt: play(env, functools.partial(choose, tilt), key))
    width = jax.eval_shape(policy.features, run.sample.observation, run.sample.action).shape[-1]
    check_memory(
        24.0 * episodes * spec.episode_length * width, f"Playing {episodes} episodes", "Ask for fewer."
    )
    played = play_tilted(jnp.zeros(width))
    before, (tilt, agreement) = statistics(played), fit(played)
    played = play_tilted(tilt)
    after = statistics(played)
    *moments, kl = (played.notes.signs.sum((0, 1)) / played.valid.sum()).tolist()
    return Prediction(
        {text: float(delta) for text, delta in change.items()},
        {name: float(values.mean()) for name, values in before.items()},
        {name: float(values.mean()) for name, values in after.items()},
        Trust.of(moments, kl, float(agreement)),
        interval={name: _limits(after[name]) for name in after},
        change_interval={name: _limits(after[name] - before[name]) for name in after},
        notes=(f"Figures are means over {episodes} episodes of the policy with its noise.",),
    )


def _limits(values: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval for the mean."""
    margin = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)
