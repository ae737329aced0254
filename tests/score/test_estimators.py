"""Each estimator against automatic differentiation through an exact solver."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from jaxgac import score
from tests.helpers import cosine, relative_error
from tests.score import small_mdp as mdp
from tests.score.learned import flat_rows, train_td


def mean_gradient(estimator, problem):
    """One batch of 100,000 still has a sampling error of about 9%."""
    draws = jax.jit(lambda keys: jax.lax.map(lambda key: estimator.gradient(None, problem, key), keys))
    return jax.tree.map(lambda x: x.mean(0), draws(jax.random.split(jax.random.key(0), 12)))


def test_the_q_gradient_is_the_backups_fixed_point_and_gives_the_score():
    policy = jnp.exp(mdp.log_policy(mdp.THETA))
    pairs = mdp.transitions(mdp.PAIRS[0], mdp.PAIRS[0], mdp.PAIRS[1])
    direct = score.reward_jacobian(mdp.reward_fn, mdp.THETA, pairs).reshape(mdp.X, mdp.A, -1)
    g = jnp.ones_like(direct)
    for _ in range(80):
        g = score.score_backup(direct, mdp.DISCOUNT, jnp.einsum("xay,yb,ybp->xap", mdp.P, policy, g))
    scores = score.bellman_score(g, jnp.einsum("xb,xbp->xp", policy, g)[:, None], mdp.TEMPERATURE)
    assert relative_error(g, mdp.exact_jacobian(mdp.soft_q)) < 1e-5
    assert relative_error(scores, mdp.exact_jacobian(mdp.log_policy)) < 1e-5


def test_the_backup_stops_at_a_terminal():
    result = score.score_backup(
        {"w": jnp.ones((2, 2, 2))}, jnp.array([0.5, 0]), {"w": jnp.full((2, 2, 2), 4.0)}
    )
    assert result["w"].reshape(2, 4).tolist() == [[3] * 4, [1] * 4]


def test_the_adjoint_is_exact_with_one_hot_features():
    steps, policy = mdp.every_transition(), jnp.exp(mdp.log_policy(mdp.THETA))
    features = mdp.pair_features(steps.observation, steps.action)
    following = mdp.pair_features(steps.next_observation, steps.next_observation @ policy)
    system = features, following, jnp.full(len(features), mdp.DISCOUNT)
    exact = mdp.exact_jacobian(mdp.soft_q)

    def q_gradient(query):
        weights = score.adjoint_weights(*system, query)
        return ravel_pytree(score.weighted_reward_gradient(mdp.reward_fn, mdp.THETA, steps, weights))[0]

    assert relative_error(jax.vmap(q_gradient)(jnp.eye(mdp.X * mdp.A)), exact) < 1e-4
    jacobian = score.reward_jacobian(mdp.reward_fn, mdp.THETA, steps)
    assert relative_error(score.q_gradient_coefficients(*system, jacobian), exact) < 1e-4

    # Theorem 2's weights are the policy's occupancy over the sample's.
    query = (1 - mdp.DISCOUNT) * (mdp.START[:, None] * policy).ravel()
    ratio = features @ mdp.occupancy(policy).ravel() * mdp.X * mdp.A
    np.testing.assert_allclose(score.adjoint_weights(*system, query), ratio, atol=1e-4)


@pytest.mark.parametrize("clip_weights", [False, True])
def test_adjoint_gives_the_gradient_from_another_policys_data(clip_weights):
    estimator = score.adjoint_estimator(100_000, 1e-7, start_share=1, clip_weights=clip_weights)
    gradient = mean_gradient(estimator, mdp.problem(mdp.UNIFORM, 40_000))
    assert relative_error(gradient, mdp.likelihood_gradient()) < 0.05


def test_adjoint_without_true_starts_starts_from_the_buffers_states():
    problem = mdp.problem(mdp.UNIFORM)
    own, shown = (
        jax.tree.map(lambda x: x[:, 0], side.transitions) for side in (problem.learner, problem.expert)
    )
    learner = mdp.occupancy(np.exp(mdp.log_policy(mdp.THETA)), own.next_observation.mean(0))
    expert = mdp.occupancy(mdp.EXPERT, shown.observation.mean(0))
    weights = (expert - learner).ravel()
    pairs = mdp.transitions(mdp.PAIRS[0], mdp.PAIRS[0], mdp.PAIRS[1])
    exact = jax.grad(lambda theta: weights @ mdp.reward_fn(theta, pairs))(mdp.THETA)
    estimator = score.adjoint_estimator(100_000, 1e-7, start_share=0, clip_weights=True)
    assert relative_error(mean_gradient(estimator, problem), exact) < 0.05


def test_rollout_gives_the_gradient_from_the_policys_own_data_only():
    estimator, exact = (
        score.rollout_estimator(100_000, 1e-7, 10**6, start_share=1),
        mdp.likelihood_gradient(),
    )
    own = mdp.problem(np.exp(mdp.log_policy(mdp.THETA)))
    assert relative_error(mean_gradient(estimator, own), exact) < 0.05
    assert relative_error(mean_gradient(estimator, mdp.problem(mdp.UNIFORM)), exact) > 0.2


def test_td_learns_the_gradient_from_another_policys_data():
    problem = mdp.problem(mdp.UNIFORM)
    estimator, state = train_td(problem, mdp.X + mdp.A, seed=1)
    gradients = jax.vmap(lambda key: estimator.gradient(state, problem, key))(
        jax.random.split(jax.random.key(0), 200)
    )
    assert relative_error(jax.tree.map(lambda x: x.mean(0), gradients), mdp.likelihood_gradient()) < 0.1


def test_the_adjoint_score_follows_the_exact_one():
    estimator = score.adjoint_estimator(2, 1e-7, start_share=1, clip_weights=True)
    score_fn = estimator.scorer(None, mdp.reward_fn, mdp.THETA, mdp.soft_policy(), mdp.episodes(mdp.UNIFORM))
    scores = flat_rows(score_fn, *mdp.PAIRS)
    assert cosine(scores, mdp.exact_jacobian(mdp.log_policy)) > 0.99
    assert relative_error(scores, mdp.exact_jacobian(mdp.log_policy)) < 0.15
