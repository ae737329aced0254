import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgac import load_settings
from jaxgac.data.replay import Replay
from jaxgac.rewards import make_gac
from jaxgac.score import Problem, adjoint_estimator
from jaxgac.types import EnvSpec, Policy
from tests.helpers import transitions

SPEC = EnvSpec((("x", 1),), (-1.0,), (1.0,), 50)
SMALL = {"reward.width": 8, "reward.batch_size": 64, "reward.td.width": 16, "reward.td.batch_size": 32}


def data(centre):
    """Episodes that stay near `centre`, with actions near it too."""
    x = np.random.default_rng(0).normal(centre, 0.2, 201)
    step = np.arange(200) % 50
    return Replay.of(transitions(x[:-1], x[1:], x[1:], truncated=step == 49, step=step))


POLICY = Policy(
    sample=lambda x, key: -0.5 + 0.2 * jax.random.normal(key, x.shape),
    features=lambda x, a: jnp.concatenate([x, a, jnp.ones_like(x)], -1),
    discount=0.9,
    temperature=0.1,
)


@pytest.mark.parametrize(
    ("estimator", "inputs"),
    [("adjoint", "state_action"), ("adjoint", "state"), ("rollout", "state_next"), ("td", "state_action")],
)
def test_the_reward_comes_to_favour_the_expert(estimator, inputs):
    changes = {"reward.estimator": estimator, "reward.inputs": inputs, "reward.learning_rate": 0.01}
    gac, sides = make_gac(load_settings("fast", SMALL | changes).reward, SPEC), (data(-0.5), data(0.5))

    def step(state, key):
        return gac.update(gac.track(state, POLICY, *sides, key)[0], POLICY, *sides, key)

    state, _ = jax.lax.scan(step, gac.init(jax.random.key(0)), jax.random.split(jax.random.key(1), 600))
    low, high = jnp.array([-0.5]), jnp.array([0.5])
    assert (
        gac.reward(gac.parameters(state), high, high, high)
        > gac.reward(gac.parameters(state), low, low, low) + 0.2
    )

    slopes = jax.grad(lambda *inputs: gac.reward(gac.parameters(state), *inputs), (0, 1, 2))(
        *jnp.full((3, 1), 0.1)
    )
    reads = {
        "state_action": [True, True, False],
        "state": [False, False, True],
        "state_next": [True, False, True],
    }
    assert [bool(slope.any()) for slope in slopes] == reads[inputs]


@pytest.mark.parametrize("estimator", ["adjoint", "rollout", "td"])
def test_the_absorbing_state_pays_more_only_if_the_expert_is_the_one_that_ends(estimator):
    changes = {"reward.estimator": estimator, "reward.learning_rate": 0.01}
    gac = make_gac(load_settings("fast", SMALL | changes).reward, dataclasses.replace(SPEC, terminates=True))
    endless = data(-0.5)
    steps = endless.transitions
    ending = endless._replace(transitions=steps._replace(terminated=steps.step % 10 == 9))

    @jax.jit
    def learned(*sides):
        def step(state, key):
            return gac.update(gac.track(state, POLICY, *sides, key)[0], POLICY, *sides, key)

        keys = jax.random.split(jax.random.key(1), 400)
        return gac.parameters(jax.lax.scan(step, gac.init(jax.random.key(0)), keys)[0])

    for sides, sign in (((endless, ending), 1), ((ending, endless), -1)):
        theta = learned(*sides)
        living, absorbed = gac.payoff(theta, steps, 0.9), gac.absorbing(theta)
        assert sign * (absorbed - living.mean()) > 0.2
        extra = gac.payoff(theta, ending.transitions, 0.9) - living
        np.testing.assert_allclose(extra, ending.transitions.terminated * 9 * absorbed, atol=1e-5)


def test_the_whole_buffer_keeps_the_reward_from_going_flat():
    """The policy now does as the expert does, and half of the buffer is from before it did."""
    halves = [side.transitions for side in (data(-0.5), data(0.5))]
    buffer = Replay.of(jax.tree.map(lambda *parts: np.concatenate(parts)[:, 0], *halves))
    buffer = buffer._replace(starts=data(0.5).starts, starts_added=data(0.5).starts_added)
    policy = POLICY._replace(sample=lambda x, key: 0.5 + 0.2 * jax.random.normal(key, x.shape))

    def slope(share):
        estimator = adjoint_estimator(20_000, 1e-6, start_share=1, clip_weights=False, buffer_share=share)
        problem = Problem(lambda theta, steps: theta * steps.action[..., 0], 0.0, policy, buffer, data(0.5))
        return float(jax.jit(lambda key: estimator.gradient(None, problem, key))(jax.random.key(0)))

    # The expert's mean action is 0.5, and the buffer's is 0.
    assert [slope(0), slope(0.3)] == pytest.approx([0, 0.3 * 0.5], abs=0.04)
