"""A small random MDP with one-hot states and actions, whose exact answers come from a plain soft solver."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxgac.data.replay import Replay
from jaxgac.score.estimators import Problem
from jaxgac.types import Policy
from tests.helpers import transitions

X, A, DISCOUNT, TEMPERATURE = 5, 3, 0.8, 0.5
_rng = np.random.default_rng(0)
COUNTS = _rng.multinomial(20, _rng.dirichlet(np.full(X, 0.4), (X, A)))  # So a sample can match P exactly.
P = jnp.asarray(COUNTS / 20)
START = np.array([0.7, 0.3, 0, 0, 0])
UNIFORM = np.full((X, A), 1 / A)
EXPERT = _rng.dirichlet(np.full(A, 0.7), X)
THETA = {"hidden": jnp.asarray(_rng.normal(size=(X + A, 2))), "output": jnp.asarray(_rng.normal(size=2))}
PAIRS = np.repeat(np.eye(X), A, 0), np.tile(np.eye(A), (X, 1))  # Every state and action, in row order.


def reward(theta, observation, action):
    return jnp.tanh(jnp.concatenate([observation, action], -1) @ theta["hidden"]) @ theta["output"]


def reward_fn(theta, steps):
    return reward(theta, steps.observation, steps.action)


def exact_jacobian(function):
    flat, unravel = ravel_pytree(THETA)
    return jax.jacobian(lambda flat: function(unravel(flat)))(flat).reshape(X * A, -1)


def soft_q(theta):
    rewards = reward(theta, *PAIRS).reshape(X, A)

    def sweep(q, _):
        return rewards + DISCOUNT * P @ (TEMPERATURE * jax.nn.logsumexp(q / TEMPERATURE, 1)), None

    return jax.lax.scan(sweep, rewards, length=100)[0]


def log_policy(theta):
    return jax.nn.log_softmax(soft_q(theta) / TEMPERATURE)


def occupancy(policy, start=START):
    """The discounted share of time in each state and action."""
    moves = np.einsum("xa,xay->xy", policy, P)
    return np.linalg.solve(np.eye(X) - DISCOUNT * moves.T, (1 - DISCOUNT) * start)[:, None] * policy


def likelihood_gradient():
    """The gradient of the expert's discounted log-likelihood, in the units of Theorem 2's estimators."""
    return jax.grad(lambda theta: TEMPERATURE * (occupancy(EXPERT) * log_policy(theta)).sum())(THETA)


def draw(rng, probabilities):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(1)[:, :-1]).sum(1)


def episodes(policy, count=4000, length=30, seed=0):
    rng, policy, rows = np.random.default_rng(seed), np.asarray(policy), []
    x = rng.choice(X, count, p=START)
    for _ in range(length):
        a = draw(rng, policy[x])
        rows.append((x, a, x := draw(rng, np.asarray(P)[x, a])))
    x, a, y = np.transpose(rows, (1, 2, 0)).reshape(3, -1)
    step = np.tile(np.arange(length), count)
    return transitions(np.eye(X)[x], np.eye(X)[y], np.eye(A)[a], truncated=step == length - 1, step=step)


def every_transition():
    """A sample whose empirical MDP is the MDP itself."""
    x, a, y = np.repeat(np.argwhere(COUNTS), COUNTS[COUNTS > 0], 0).T
    return transitions(np.eye(X)[x], np.eye(X)[y], np.eye(A)[a])


def pair_features(observation, action):
    return (observation[..., :, None] * action[..., None, :]).reshape(*action.shape[:-1], X * A)


def soft_policy():
    logits = log_policy(THETA)
    return Policy(
        sample=lambda observation, key: jax.nn.one_hot(jax.random.categorical(key, observation @ logits), A),
        features=pair_features,
        discount=DISCOUNT,
        temperature=TEMPERATURE,
    )


def problem(behaviour, count=4000):
    """Theorem 2's problem, with a replay buffer that the `behaviour` policy filled."""
    learner, expert = Replay.of(episodes(behaviour, count)), Replay.of(episodes(EXPERT, count, seed=1))
    return Problem(reward_fn, THETA, soft_policy(), learner, expert)
