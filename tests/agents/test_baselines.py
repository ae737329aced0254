"""The parts of OPOLO and its baselines, on problems whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgac import load_demos, load_settings
from jaxgac.agents import make_cloning, make_opolo, make_td3, make_trpo
from jaxgac.agents.actor_critic import ActorCritic
from jaxgac.agents.inverse import InverseModel
from jaxgac.agents.trpo import advantages
from jaxgac.data import Replay, expert_replay
from jaxgac.networks import Moments
from jaxgac.types import Batch, EnvSpec, Experience
from tests.helpers import cosine, transitions

SPEC = EnvSpec((("x", 1),), (-1.0,), (1.0,), 10)
KEY = jax.random.key(0)
X, ACTION = np.random.default_rng(0).uniform(-1, 1, (2, 256, 1)).astype(np.float32)
SMALL = {"agent.actor_widths": "16", "agent.critic_widths": "32,32", "agent.average_rate": 1}


def repeat(update, state, times):
    return jax.jit(lambda state: jax.lax.scan(update, state, jax.random.split(KEY, times)))(state)


@pytest.mark.parametrize(("method", "make"), [("dac", make_td3), ("opolo", make_opolo)])
def test_the_actor_finds_the_best_action_of_a_bandit(method, make):
    # OPOLO's optimum is the reward's only as the weight of its divergence from the buffer vanishes.
    overrides = SMALL | {"agent.learning_rate": 5e-3} | ({"agent.alpha": 1e-3} if method == "opolo" else {})
    agent = make(load_settings(overrides=overrides, method=method).agent, SPEC)
    batch = Batch(X, ACTION, -np.square(ACTION - X / 2)[:, 0], np.zeros(256, np.float32), X)
    state, _ = repeat(lambda state, key: agent.update(state, batch, key), agent.init(KEY), 1_500)
    assert np.abs(agent.act(state, X) - X / 2).mean() < 0.06


@pytest.mark.parametrize("residual_gradient", [True, False])
def test_opolo_descends_the_published_losses(residual_gradient):
    overrides = SMALL | {"agent.residual_gradient": residual_gradient, "agent.regularizer": 0.002}
    settings = load_settings("paper", overrides, method="opolo").agent
    agent, core, inverse = (
        make_opolo(settings, SPEC),
        ActorCritic(settings, SPEC),
        InverseModel(settings.inverse, SPEC),
    )
    state, shown = agent.init(KEY), transitions(X[:50], X[50:100])
    batch = Batch(X, ACTION, np.sin(7 * X[:, 0]) / 20, np.full(256, 0.99, np.float32), X[::-1])

    def terms(actor, critics):
        value = core.q_values(critics, X, core.actor(actor, X)).min(0).mean()
        after = core.q_values(state.targets, X[::-1], core.actor(actor, X[::-1])).min(0)
        target = batch.reward + 0.99 * (after if residual_gradient else jax.lax.stop_gradient(after))
        return 2 * 0.1 * 0.01 * value, target - core.q_values(critics, X, ACTION)

    def critic_loss(critics):
        value, residuals = terms(state.actor.params, critics)
        return value + jnp.square(residuals).mean(1).sum() / 2

    def actor_loss(actor):
        value, residuals = terms(actor, state.critics)
        pull = jnp.square(core.actor(actor, shown.observation) - inverse(state.inverse, shown)).mean()
        return -value - jnp.square(residuals.clip(0, 100)).mean(1).sum() / 2 + 0.002 * pull

    after, _ = jax.jit(lambda state: agent.update(state, batch, KEY, shown=shown))(state)
    # After one step, Adam's first moment is a tenth of the gradient.
    for optimizer, expected in (
        (after.critic_optimizer, jax.jit(jax.grad(critic_loss))(state.critics)),
        (after.actor.optimizer, jax.jit(jax.grad(actor_loss))(state.actor.params)),
    ):
        assert cosine(optimizer[0].mu, expected) > 1 - 1e-5
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(10 * a, b, 1e-3, 1e-7), optimizer[0].mu, expected
        )


def test_bco_recovers_the_actions_behind_states_alone():
    agent = make_cloning(load_settings(overrides={"agent.average_rate": 1}, method="bco").agent, SPEC)
    own, shown = Replay.of(transitions(X, X + ACTION / 10, ACTION)), Replay.of(transitions(X, X - X / 20))
    state, _ = repeat(lambda state, key: agent.study.step(state, own, key, None), agent.init(KEY), 400)
    state, _ = repeat(lambda state, key: agent.learn(state, Experience(shown, None, None), key), state, 300)
    np.testing.assert_allclose(agent.act(state, X), -X / 2, atol=0.05)


def test_cloning_stays_finite_on_actions_at_their_bounds(data_file):
    demos, spec = (
        load_demos(data_file("demos/imitation_pendulum.npz")),
        EnvSpec((("obs", 3),), (-2.0,), (2.0,), 200),
    )
    assert (np.abs(demos.actions) == 2).mean() > 0.05
    agent, shown = make_cloning(load_settings(method="bc").agent, spec), expert_replay(demos, spec)
    state, metrics = repeat(
        lambda state, key: agent.learn(state, Experience(shown, None, None), key), agent.init(KEY), 300
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    assert metrics["actor/loss"][-20:].mean() < metrics["actor/loss"][0] / 2


def test_advantages_stop_at_every_end_and_keep_a_time_limits_value():
    steps = transitions(np.zeros(4), np.zeros(4), terminated=[0, 1, 0, 0], truncated=[0, 0, 1, 0])
    found = advantages(steps._replace(reward=np.ones(4)), np.full(4, 2.0), np.full(4, 10.0), 0.5, 0.5)
    np.testing.assert_allclose(found, [4 + 0.25 * -1, -1, 4, 4])


def test_trpo_climbs_a_bandit_within_its_trust_region():
    settings = load_settings(overrides={"agent.widths": "16"}, method="gail").agent
    agent, x = make_trpo(settings, SPEC), X.reshape(32, 8, 1)

    def update(state, key):
        action, ends = agent.act(state, x, key), np.ones((32, 8), bool)
        steps = transitions(X, X)._replace(
            observation=x, next_observation=x, terminated=ends, truncated=~ends
        )
        steps = steps._replace(action=action, reward=-jnp.square(action - x / 2)[..., 0])
        return agent.learn(state, Experience(None, None, lambda: steps), key)

    state, metrics = repeat(update, agent.init(KEY), 30)
    assert (
        0.3 * settings.max_kl
        < np.median(metrics["actor/kl"])
        <= metrics["actor/kl"].max()
        <= 1.5 * settings.max_kl
    )
    np.testing.assert_allclose(agent.act(state, X), X / 2, atol=0.1)


def test_moments_are_those_of_all_batches():
    rows, moments = (
        np.random.default_rng(0).normal(np.arange(6)[:, None, None], 2, (6, 10, 3)),
        Moments.start(3),
    )
    for batch in rows:
        moments = moments.add(batch)
    np.testing.assert_allclose([moments.mean, moments.variance], [rows.mean((0, 1)), rows.var((0, 1))], 1e-5)
