"""Three interchangeable estimators of Theorem 2's reward gradient.

Each estimates `(1 - discount) * (E g_expert(x0, a0) - E g_learner(x0, a ~ pi))` (Eq 7), which equals the
difference of `dr/dtheta` between the expert's and the learner's discounted occupancies (Eq 8).

In the theorem `x0` is the first state of an episode. That is `start_share=1`. At a discount of 0.99 it leaves
out all but the first few hundred steps, so the rest of the share goes to any stored state as a start.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from jaxgac.parallel import device_copy, device_mean, own_rows
from jaxgac.score.adjoint import adjoint_weights, q_gradient_coefficients
from jaxgac.score.backup import RewardFn, bellman_score, reward_jacobian, weighted_reward_gradient
from jaxgac.score.learning import ScoreLearner, ScoreState
from jaxgac.types import Array, Key, Metrics, Policy, PyTree, Source, Transition, absorbed_steps, select

ScoreFn = Callable[[Array, Array], PyTree]
_SCORE_DRAWS = 512  # For a score's average over a policy that has no representatives.


class Problem(NamedTuple):
    """A reward, the policy that was trained on it, and the data of both sides."""

    reward_fn: RewardFn
    theta: PyTree
    policy: Policy
    learner: Source
    expert: Source
    axis_name: str | None = None

    def mean_gradient(self, steps: Transition, weights: Array) -> PyTree:
        """This device's mean of `weights * dr/dtheta`."""
        return weighted_reward_gradient(
            self.reward_fn, device_copy(self.theta, self.axis_name), steps, weights
        )

    def as_occupancy(self, steps: Transition, weights: Array) -> Array:
        """Scales [..., B] weights so that they and the absorbing state's have a mean of 1."""
        mass = weights * (1 + absorbed_steps(steps, self.policy.discount))
        return weights / jnp.maximum(device_mean(mass.mean(-1, keepdims=True), self.axis_name), 1e-12)


class Estimator(NamedTuple):
    """Pure functions over the estimator's state, which only `td` has.

    Attributes:
        init: `(key) -> state`.
        track: `(state, problem, key) -> (state, metrics)`. Follows the policy and the reward as they change.
        gradient: `(state, problem, key) -> gradient`, shaped like theta. It points uphill in likelihood.
        scorer: `(state, reward_fn, theta, policy, transitions) -> score`, where `score(observation, action)`
            takes one row and is shaped like theta.
    """

    init: Callable[[Key], PyTree]
    track: Callable[[PyTree, Problem, Key], tuple[PyTree, Metrics]]
    gradient: Callable[[PyTree, Problem, Key], PyTree]
    scorer: Callable[[PyTree, RewardFn, PyTree, Policy, Transition], ScoreFn]


def adjoint_estimator(
    batch_size: int, ridge: float, *, start_share: float, clip_weights: bool, buffer_share: float = 0.0
) -> Estimator:
    """Solves the backup on a batch of replayed transitions, in the policy's features.

    The weights that result estimate the policy's occupancy over the buffer's. `clip_weights` sets the
    negative ones to zero and scales the rest to a mean of 1, as a true ratio would be. `buffer_share`
    mixes in the buffer's own occupancy, so that the reward goes on marking down what the policy has outgrown.
    """

    def learner_term(problem: Problem, key: Key) -> PyTree:
        policy = problem.policy
        sample_key, next_key, start_key, action_key = jax.random.split(key, 4)
        steps = problem.learner.sample(sample_key, batch_size).at(0)
        features, next_features, discount = _features(policy, steps, next_key)
        starts = problem.learner.sample_starts(start_key, -(-batch_size // 4)).observation
        at_start = policy.features(starts, policy.sample(starts, action_key))
        # The next states stand for any stored state: they already have the policy's actions.
        mean = start_share * at_start.mean(0) + (1 - start_share) * next_features.mean(0)
        query = (1 - policy.discount) * device_mean(mean, problem.axis_name)
        weights = adjoint_weights(features, next_features, discount, query, ridge, problem.axis_name)
        if clip_weights:
            weights = problem.as_occupancy(steps, jnp.maximum(weights, 0))
        if buffer_share:
            weights += buffer_share * (problem.as_occupancy(steps, jnp.ones_like(weights)) - weights)
        return problem.mean_gradient(steps, weights)

    return _stateless(learner_term, batch_size, ridge, start_share)


def rollout_estimator(batch_size: int, ridge: float, window: int, *, start_share: float) -> Estimator:
    """Takes the `window` newest steps as the policy's own. It has no score, so it borrows the adjoint's."""

    def learner_term(problem: Problem, key: Key) -> PyTree:
        steps = problem.learner.sample(key, batch_size, recent=window).at(0)
        return _on_policy_term(problem, steps, start_share)

    return _stateless(learner_term, batch_size, ridge, start_share)


def td_estimator(networks: ScoreLearner, batch_size: int, updates: int, *, start_share: float) -> Estimator:
    """Learns both Q-gradients with one network (Algorithm 3).

    The network reads an observation, an action and a one-hot learner/expert tag. It is fitted to
    `(1 - discount) * g`, which keeps its outputs at the scale of `dr/dtheta`.
    """
    half = batch_size // 2

    def update(state: ScoreState, problem: Problem, key: Key) -> tuple[ScoreState, Metrics]:
        policy = problem.policy
        learner_key, expert_key, action_key = jax.random.split(key, 3)
        own = problem.learner.sample(learner_key, half).at(0)
        window = problem.expert.sample(expert_key, half, length=2)
        shown = window.at(0)
        steps = jax.tree.map(lambda *parts: jnp.concatenate(parts), own, shown)
        rows = len(own.step)
        is_expert = jnp.arange(2 * rows) >= rows
        next_action = jnp.concatenate([policy.sample(own.next_observation, action_key), window.at(1).action])
        return networks.update_q_gradient(
            state,
            _tagged(steps.observation, steps.action, is_expert),
            (1 - policy.discount)
            * reward_jacobian(problem.reward_fn, device_copy(problem.theta, problem.axis_name), steps),
            _discounts(policy, steps),
            _tagged(steps.next_observation, next_action, is_expert),
            # No action was logged after a demonstration's time limit.
            jnp.concatenate([jnp.ones(rows, bool), window.valid[:, 1] | shown.terminated]),
            problem.axis_name,
        )

    def track(state: ScoreState, problem: Problem, key: Key) -> tuple[ScoreState, Metrics]:
        update_key, sample_key, action_key = jax.random.split(key, 3)
        keys = jax.random.split(update_key, updates)
        state, metrics = jax.lax.scan(lambda state, key: update(state, problem, key), state, keys)
        own = problem.learner.sample(sample_key, half).at(0)
        state, score_metrics = networks.update_score(
            state,
            _tagged(own.observation, own.action, False),
            _tagged(own.observation, problem.policy.sample(own.observation, action_key), False),
            problem.axis_name,
        )
        return state, jax.tree.map(jnp.mean, metrics) | score_metrics

    def gradient(state: ScoreState, problem: Problem, key: Key) -> PyTree:
        def starts(source: Source, key: Key) -> Transition:
            start_key, any_key = jax.random.split(key)
            both = source.sample_starts(start_key, half), source.sample(any_key, half).at(0)
            rows = own_rows(lambda shape: jnp.arange(shape[0]), both[0].step.shape, problem.axis_name)
            return select(rows < round(start_share * half), *both)

        learner_key, expert_key, action_key = jax.random.split(key, 3)
        own, shown = starts(problem.learner, learner_key).observation, starts(problem.expert, expert_key)
        expert = networks.q_gradient(state, _tagged(shown.observation, shown.action, True))
        learner = networks.q_gradient(state, _tagged(own, problem.policy.sample(own, action_key), False))
        return ravel_pytree(problem.theta)[1](device_mean((expert - learner).mean(0), problem.axis_name))

    def scorer(state: ScoreState, _: RewardFn, theta: PyTree, policy: Policy, __: Transition) -> ScoreFn:
        unravel, scale = ravel_pytree(theta)[1], (1 - policy.discount) * policy.temperature
        return lambda observation, action: unravel(
            networks.score(state, _tagged(observation, action, False)) / scale
        )

    return Estimator(networks.init, track, gradient, scorer)


def closed_form_score(
    reward_fn: RewardFn, theta: PyTree, policy: Policy, steps: Transition, ridge: float
) -> ScoreFn:
    """Solves the backup on `steps` once, and returns the Bellman score of one observation and action."""
    next_key, action_key = jax.random.split(jax.random.key(0))  # Fixed, so that a score is a function.
    jacobian, unravel = reward_jacobian(reward_fn, theta, steps), ravel_pytree(theta)[1]
    coefficients = q_gradient_coefficients(*_features(policy, steps, next_key), jacobian, ridge)

    def score(observation: Array, action: Array) -> PyTree:
        if policy.representatives:
            others = policy.representatives(observation)
        else:
            others = policy.sample(jnp.tile(observation, (_SCORE_DRAWS, 1)), action_key)
        typical = policy.features(jnp.tile(observation, (len(others), 1)), others).mean(0)
        query = bellman_score(policy.features(observation, action), typical, policy.temperature)
        return unravel(query @ coefficients)

    return score


def _stateless(
    learner_term: Callable[[Problem, Key], PyTree], batch_size: int, ridge: float, start_share: float
) -> Estimator:
    """An estimator that takes the expert's term straight from the demonstrations."""

    def gradient(_: None, problem: Problem, key: Key) -> PyTree:
        learner_key, expert_key = jax.random.split(key)
        expert = _on_policy_term(problem, problem.expert.sample(expert_key, batch_size).at(0), start_share)
        difference = jax.tree.map(jnp.subtract, expert, learner_term(problem, learner_key))
        return device_mean(difference, problem.axis_name)

    def scorer(_: None, reward_fn: RewardFn, theta: PyTree, policy: Policy, steps: Transition) -> ScoreFn:
        return closed_form_score(reward_fn, theta, policy, steps, ridge)

    return Estimator(lambda key: None, lambda state, problem, key: (state, {}), gradient, scorer)


def _on_policy_term(problem: Problem, steps: Transition, start_share: float) -> PyTree:
    """One side of Eq 8, from that side's own transitions."""
    discount = problem.policy.discount
    # Step t is reached from the first state, or from any of the t + 1 states up to its own.
    reach = jnp.stack([discount**steps.step, 1 - discount ** (steps.step + 1)])
    from_first, from_any = problem.as_occupancy(steps, reach)
    weights = start_share * from_first + (1 - start_share) * from_any
    return problem.mean_gradient(steps, weights)


def _features(policy: Policy, steps: Transition, key: Key) -> tuple[Array, Array, Array]:
    following = policy.features(steps.next_observation, policy.sample(steps.next_observation, key))
    return policy.features(steps.observation, steps.action), following, _discounts(policy, steps)


def _discounts(policy: Policy, steps: Transition) -> Array:
    return jnp.where(steps.terminated, 0.0, policy.discount)


def _tagged(observation: Array, action: Array, is_expert: Array | bool) -> Array:
    tag = jax.nn.one_hot(jnp.broadcast_to(is_expert, action.shape[:-1]).astype(int), 2, dtype=action.dtype)
    return jnp.concatenate([observation, action, tag], -1)
