import dataclasses

import jax
import numpy as np
import pytest

from jaxgac import load_settings
from jaxgac.data import Replay
from jaxgac.rewards import make_airl, make_discriminator
from jaxgac.types import EnvSpec, Policy
from tests.helpers import transitions

SPEC = EnvSpec((("x", 1),), (-1.0,), (1.0,), 10, terminates=True)
STATES = np.array([[0.0], [1.0]], np.float32)


def side(share_at_one, share_of_terminals):
    rows = (np.arange(100) + 0.5) / 100
    return Replay.of(
        transitions(rows < share_at_one, rows < share_at_one, terminated=rows < share_of_terminals)
    )


def trained(preset, **changes):
    overrides = {
        "updates": 1_500,
        "widths": "16",
        "learning_rate": 3e-3,
        "batch_size": 512,
        "average_rate": 0.01,
    }
    settings = load_settings(preset, {"reward": overrides | changes}, method="opolo").reward
    learner, key = make_discriminator(settings, SPEC), jax.random.key(0)
    state, metrics = jax.jit(learner.update)(learner.init(key), None, side(0.2, 0.1), side(0.8, 0.4), key)
    return learner, learner.parameters(state), metrics


def test_the_best_reward_is_the_log_of_one_plus_the_ratio_of_densities():
    learner, theta, _ = trained("paper", gradient_penalty=0, entropy_bonus=0)
    np.testing.assert_allclose(learner.reward(theta, STATES, STATES, STATES), np.log1p([0.25, 4]), rtol=0.05)
    assert learner.absorbing(theta) == pytest.approx(np.log1p(4), rel=0.05)
    # A terminal is paid for all the absorbing steps after it, and a time limit for none.
    ends = transitions([1, 1], [1, 1], terminated=[1, 0], truncated=[0, 1])
    np.testing.assert_allclose(learner.payoff(theta, ends, 0.9), np.log1p(4) * np.array([10, 1]), rtol=0.05)


def test_the_penalty_holds_the_slope_and_the_limit_caps_the_reward():
    learner, theta, metrics = trained("paper", gradient_penalty=100, logit_limit=0.1)
    assert metrics["reward/slope"] == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(
        learner.reward(theta, STATES, STATES, STATES), np.logaddexp(0, [-0.1, 0.1]), 1e-5
    )


@pytest.mark.parametrize("method", ["airl", "gcl"])
def test_airl_and_gcl_recover_the_experts_log_density_in_a_bandit(method):
    """The learner takes two actions evenly, and the expert takes one of them four times in five."""
    overrides = {"updates": 1_500, "widths": "16", "learning_rate": 3e-3, "batch_size": 512}
    overrides |= {"gradient_penalty": 0, "average_rate": 0.01}
    settings, key = load_settings(overrides={"reward": overrides}, method=method).reward, jax.random.key(0)
    learner, rng, here = (
        make_airl(settings, dataclasses.replace(SPEC, terminates=False)),
        np.random.default_rng(0),
        np.zeros(4_000),
    )
    own, shown = (Replay.of(transitions(here, here, rng.random(4_000) < share)) for share in (0.5, 0.8))
    policy = Policy(None, None, 1.0, 1.0, log_density=lambda x, action: np.log(0.5) + 0 * action[..., 0])
    state, _ = jax.jit(lambda state: learner.update(state, policy, own, shown, key))(learner.init(key))
    rewards = learner.reward(learner.parameters(state), 0 * STATES, STATES, 0 * STATES)
    np.testing.assert_allclose(np.exp(rewards), [0.2, 0.8], atol=0.03)
