"""What a learned reward responds to, and how it compares with the task's own."""

import functools

import jax
import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.envs.registry import runs_own_code
from jaxgac.training.evaluation import play_at_random, record
from jaxgac.training.run import Run

_EPISODES, _POINTS = 4, 1500


def sensitivities(run: Run) -> dict[str, float]:
    """The reward's mean absolute slope in each input that it reads, times that input's standard deviation."""
    sample, spec = run.sample, run.config.spec
    inputs = sample.observation, spec.to_task_units(sample.action), sample.next_observation
    slopes = jax.grad(lambda inputs: run.reward(*inputs).sum())(inputs)
    entries = [
        name if size == 1 else f"{name}[{i}]" for name, size in spec.observation_layout for i in range(size)
    ]
    reached = "next " * (run.config.settings.reward.inputs == "state_next")
    names = [
        *entries,
        *(f"action[{i}]" for i in range(spec.action_size)),
        *(reached + name for name in entries),
    ]
    values = np.concatenate(
        [np.abs(slope).mean(0) * np.std(x, 0) for slope, x in zip(slopes, inputs, strict=True)]
    )
    return {name: float(value) for name, value in zip(names, values, strict=True) if value > 0}


def reward_pairs(run: Run, task: str | None) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """True and learned rewards of random steps, the policy's and the demonstrations', where known."""
    logs: dict[str, Demonstrations | None] = {}
    if not runs_own_code(run.config.task) or task == run.config.task:
        env = run.env(_EPISODES, run.config.task)
        logs["random"] = jax.jit(functools.partial(play_at_random, env))(run.config.seed).as_demos()
        logs["policy"] = record(env, run.policy, run.config.seed)
    pairs = {}
    for name, whole in (logs | {"demonstrations": run.demos}).items():
        some = whole and whole.take(np.random.default_rng(0).permutation(whole.transitions)[:_POINTS])
        if some and some.rewards is not None:
            pairs[name] = (
                some.rewards,
                np.asarray(run.reward(some.observations, some.actions, some.next_observations)),
            )
    return pairs
