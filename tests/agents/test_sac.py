import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import integrate, stats

from jaxgac import load_settings
from jaxgac.agents import make_sac, tanh_gaussian
from jaxgac.agents.sac import soft_target
from jaxgac.networks import make_residual
from jaxgac.networks.mlp import layer_norm, make_mlp
from jaxgac.types import Batch, EnvSpec
from tests.helpers import relative_error

SPEC = EnvSpec((("x", 1),), (-1.0,), (1.0,), 10)
SMALL = {"agent.actor_width": 32, "agent.critic_width": 32, "agent.learning_rate": 3e-3}


def test_the_target_bootstraps_only_where_the_discount_is_not_zero():
    batch = Batch(None, None, jnp.array([1.0, 1.0]), jnp.array([0.9, 0.0]), None)
    target = soft_target(batch, jnp.array([10.0, 10.0]), jnp.array([2.0, 2.0]), 0.5)
    np.testing.assert_allclose(target, [1 + 0.9 * (10 - 0.5 * 2), 1])


def test_the_log_density_is_that_of_a_squashed_gaussian():
    mean, std = 0.4, np.exp(-5 + 3.5 * (np.tanh(0.3) + 1))
    action, log_prob = tanh_gaussian.sample(jnp.tile(jnp.array([mean, 0.3]), (20_000, 1)), jax.random.key(0))

    def density(a):
        return stats.norm.pdf(np.arctanh(a), mean, std) / (1 - a**2)

    np.testing.assert_allclose(np.exp(log_prob), density(np.float64(action[:, 0])), rtol=2e-3)
    again = tanh_gaussian.log_density(jnp.array([mean, 0.3]), action)
    np.testing.assert_allclose(again, log_prob, atol=2e-2)
    assert action.mean() == pytest.approx(integrate.quad(lambda a: a * density(a), -1, 1)[0], abs=0.01)
    nodes = tanh_gaussian.representatives(jnp.array([mean, 0.3]))
    np.testing.assert_allclose([nodes.mean(), nodes.std()], [action.mean(), action.std()], atol=0.02)
    assert np.isfinite(tanh_gaussian.sample(jnp.array([50.0, 0.0]), jax.random.key(0))[1])


def test_bfloat16_products_keep_the_gradient_to_its_precision():
    exact, rounded = (make_mlp(3, [32, 32], 1, precision=name) for name in ("float32", "bfloat16"))
    params, x = jax.jit(exact.init)(jax.random.key(0)), np.random.default_rng(0).normal(size=(4, 64, 3))
    gradients = [
        jax.jit(jax.grad(lambda p, net=net: (net.apply(p, x) ** 2).mean()))(params)
        for net in (rounded, exact)
    ]
    assert 0 < relative_error(*gradients) < 0.02


def test_layer_norm_and_its_gradient():
    x = jax.random.normal(jax.random.key(0), (3, 7)) * 2 + 1
    np.testing.assert_allclose(layer_norm(x), stats.zscore(x, axis=1), atol=1e-4)
    check_grads(layer_norm, (x,), order=1, modes=["rev"])


def test_the_residual_network_is_simbas():
    network, x = make_residual(3, 8, 2, 1), np.random.default_rng(0).normal(size=(5, 3))
    params = jax.jit(network.init)(jax.random.key(0))

    def dense(name, x):
        return x @ params[name]["kernel"] + params[name]["bias"]

    hidden = dense("embedding", x)
    for block in range(2):
        wide = dense(f"up_{block}", stats.zscore(hidden, axis=1))
        hidden += dense(f"down_{block}", np.maximum(wide, 0))
    assert wide.shape == (5, 32)
    np.testing.assert_allclose(network.apply(params, x), dense("output", stats.zscore(hidden, 1)), atol=1e-3)


@pytest.mark.parametrize(
    ("preset", "changes"),
    [("fast", {}), ("paper", {}), ("fast", {"agent.residual": True, "agent.critic_width": 16})],
)
def test_it_solves_a_two_step_problem(preset, changes):
    """At x = 0 any action pays 1. At x = 1, which follows and is the end, the best action, 0.5, pays 0."""
    changes = SMALL | {"agent.target_rate": 0.05, "agent.entropy_per_action": -1} | changes
    settings = load_settings(preset, changes)
    agent = make_sac(settings.agent, SPEC)

    def step(state, key):
        action = jax.random.uniform(jax.random.fold_in(key, 1), (128, 1), minval=-1)
        x = (jnp.arange(128) % 2).astype(float)
        reward = jnp.where(x == 0, 1, -jnp.square(action[:, 0] - 0.5))
        return agent.update(state, Batch(x[:, None], action, reward, 0.9 * (1 - x), x[:, None] + 1), key)

    first = agent.init(jax.random.key(0))
    state, metrics = jax.lax.scan(step, first, jax.random.split(jax.random.key(1), 3000))
    chex.assert_trees_all_equal_shapes_and_dtypes(first, state)
    assert agent.act(state, jnp.ones(1))[0] == pytest.approx(0.5, abs=0.1)
    # The mean of Q(0, a) = 1 + 0.9 V(1), with V(1) near 0, and of Q(1, a), whose mean is -7/12.
    assert metrics["critic/q"][-200:].mean() == pytest.approx((1 - 7 / 12) / 2, abs=0.04)
    assert metrics["actor/temperature"][-1] < settings.agent.initial_temperature
