"""Learned scores beside true ones. Each case takes a seed and returns both, for tests and a benchmark."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

import jaxgac
from jaxgac import score
from jaxgac.agents import make_sac
from jaxgac.data.replay import Replay
from jaxgac.networks import make_mlp
from jaxgac.types import Batch, EnvSpec
from tests.score import linear_quadratic as lq
from tests.score import small_mdp as mdp

STEPS = 3000


def train_td(problem, inputs, seed):
    network = make_mlp(inputs + 2, [64, 64], ravel_pytree(problem.theta)[0].size, output_gain=0)
    networks = score.make_score_learner(network, optax.adam(optax.cosine_decay_schedule(3e-3, STEPS)), 0.1)
    estimator, keys = (
        score.td_estimator(networks, 512, 1, start_share=1),
        jax.random.split(jax.random.key(seed), STEPS),
    )
    state, _ = jax.lax.scan(
        lambda state, key: estimator.track(state, problem, key), estimator.init(keys[0]), keys
    )
    return estimator, state


def flat_rows(score_fn, observations, actions):
    return jax.vmap(lambda *row: ravel_pytree(score_fn(*row))[0])(observations, actions)


def mdp_online(seed):
    problem = mdp.problem(mdp.UNIFORM)
    estimator, state = train_td(problem, mdp.X + mdp.A, seed)
    learned = estimator.scorer(state, mdp.reward_fn, mdp.THETA, problem.policy, None)
    return flat_rows(learned, *mdp.PAIRS), mdp.exact_jacobian(mdp.log_policy)


def mdp_offline(seed):
    steps = mdp.episodes(np.exp(mdp.log_policy(mdp.THETA)), count=2000, seed=seed)
    learned = learn_offline(steps, mdp.reward, mdp, seed)
    return flat_rows(learned.score, *mdp.PAIRS), mdp.exact_jacobian(mdp.log_policy)


def learn_offline(steps, reward, problem, seed):
    logs = {
        "observations": steps.observation,
        "actions": steps.action,
        "next_observations": steps.next_observation,
        "terminals": steps.terminated,
        "timeouts": steps.truncated,
    }
    known = {"discount": problem.DISCOUNT, "temperature": problem.TEMPERATURE}
    return jaxgac.learn_scores(logs, reward, problem.THETA, **known, steps=STEPS, width=64, seed=seed)


def lq_pair(score_fn):
    fresh = lq.episodes(seed=999, count=50)
    return flat_rows(score_fn, fresh.observation, fresh.action), lq.exact_scores(
        fresh.observation, fresh.action
    )


def lq_offline(seed):
    return lq_pair(learn_offline(lq.episodes(seed), lq.reward, lq, seed).score)


def lq_td(seed):
    replay, policy = Replay.of(lq.episodes(seed)), lq.soft_policy()
    estimator, state = train_td(score.Problem(lq.reward_fn, lq.THETA, policy, replay, replay), 3, seed)
    return lq_pair(estimator.scorer(state, lq.reward_fn, lq.THETA, policy, None))


def lq_adjoint_quadratic(seed):
    return lq_pair(
        score.closed_form_score(lq.reward_fn, lq.THETA, lq.soft_policy(), lq.episodes(seed, 200), 1e-3)
    )


def lq_adjoint_critic(seed):
    """In the features of a SAC critic that was trained on the problem, as in a run."""
    settings = jaxgac.load_settings("fast", {"agent.discount": lq.DISCOUNT, "agent.actor_width": 32})
    agent, steps = make_sac(settings.agent, EnvSpec((("x", 2),), (-4.0,), (4.0,), 20)), lq.episodes(seed, 200)
    replay = Replay.of(steps)

    def update(state, key):
        some = replay.sample(jax.random.fold_in(key, 1), 128).at(0)
        rewards, discounts = lq.reward_fn(lq.THETA, some), jnp.full(128, lq.DISCOUNT)
        return agent.update(
            state, Batch(some.observation, some.action / 4, rewards, discounts, some.next_observation), key
        )

    keys = jax.random.split(jax.random.key(seed), 1000)
    features = agent.policy(jax.lax.scan(update, agent.init(keys[0]), keys)[0]).features
    policy = lq.soft_policy(lambda observation, action: features(observation, action / 4))
    return lq_pair(score.closed_form_score(lq.reward_fn, lq.THETA, policy, steps, settings.reward.ridge))


CASES = [mdp_online, mdp_offline, lq_td, lq_offline, lq_adjoint_quadratic, lq_adjoint_critic]
