"""Gradient actor-critic (Kim and Ermon 2023, Algorithm 3): a reward that climbs Theorem 2's gradient."""

import dataclasses
import functools
import math
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxgac.networks import adopt, make_mlp
from jaxgac.parallel import DeviceSource, mean_gradient, uniform
from jaxgac.rewards.inputs import ABSORBING_GAIN, Names, RewardInputs, make_inputs
from jaxgac.score.backup import RewardFn
from jaxgac.score.estimators import (
    Estimator,
    Problem,
    ScoreFn,
    adjoint_estimator,
    rollout_estimator,
    td_estimator,
)
from jaxgac.score.learning import make_score_learner
from jaxgac.types import (
    Array,
    BatchSize,
    Count,
    Depth,
    EnvSpec,
    Key,
    Limits,
    Metrics,
    Policy,
    Positive,
    PyTree,
    Rate,
    RewardLearner,
    Share,
    Source,
    Steps,
    Transition,
    Weight,
    Width,
)


@dataclasses.dataclass(frozen=True)
class TDSettings:
    width: Width
    depth: Depth
    layer_norm: bool
    batch_size: BatchSize
    updates: Count
    learning_rate: Rate
    target_rate: Rate


@dataclasses.dataclass(frozen=True)
class GACSettings:
    inputs: RewardInputs
    estimator: Literal["adjoint", "td", "rollout"]
    width: Width
    depth: Depth
    every: Steps
    batch_size: BatchSize
    learning_rate: Rate
    decay_steps: Steps
    decay_to: Rate
    average_rate: Rate
    gradient_penalty: Weight
    logit_penalty: Weight
    start_share: Annotated[float, Limits(ge=0, le=1)]
    ridge: Positive
    window: Steps
    td: TDSettings
    hide: Names = ()
    buffer_share: Share = 0.0
    penalty_inputs: Count = 1
    anchors: Annotated[int, Limits(ge=0, le=2**16)] = 0
    progress: bool = False
    penalty_batch: BatchSize = 256


class GACState(NamedTuple):
    theta: PyTree
    average: PyTree  # A moving average of theta. This is the reward that the agent and users read.
    optimizer: optax.OptState
    estimator: PyTree


def _make_estimator(settings: GACSettings, spec: EnvSpec, num_parameters: int) -> Estimator:
    size, ridge, start_share = settings.batch_size, settings.ridge, settings.start_share
    if settings.estimator == "adjoint":
        return adjoint_estimator(
            size, ridge, start_share=start_share, clip_weights=True, buffer_share=settings.buffer_share
        )
    if settings.estimator == "rollout":
        return rollout_estimator(size, ridge, settings.window, start_share=start_share)
    td, inputs = settings.td, spec.observation_size + spec.action_size + 2
    # The outputs start at zero. Random ones would steer the reward until the backup had worn them away.
    network = make_mlp(inputs, [td.width] * td.depth, num_parameters, normalize=td.layer_norm, output_gain=0)
    networks = make_score_learner(network, optax.adam(td.learning_rate), td.target_rate)
    return td_estimator(networks, td.batch_size, td.updates, start_share=start_share)


def make_gac(settings: GACSettings, spec: EnvSpec, network: Any = None) -> RewardLearner:
    """Builds GAC's reward learner. Its reward lies in (0, 1).

    `network` is a Flax module from [..., inputs] to [..., 1] logits, in place of the settings' own.
    """
    size, join_inputs = make_inputs(settings.inputs, settings.hide, spec)
    network = (
        make_mlp(size, [settings.width] * settings.depth, 1) if network is None else adopt(network, size)
    )

    def first_theta(key: Key) -> PyTree:
        return network.init(key) | ({"absorbing": jnp.zeros((), jnp.float32)} if spec.terminates else {})

    shapes = jax.tree.leaves(jax.eval_shape(lambda: first_theta(jax.random.key(0))))
    estimator = _make_estimator(settings, spec, sum(math.prod(leaf.shape) for leaf in shapes))
    # The schedule follows the count of updates and not the run's length, so that a run can be extended.
    decay_updates = max(settings.decay_steps // settings.every, 1)
    optimizer = optax.adam(
        optax.cosine_decay_schedule(settings.learning_rate, decay_updates, settings.decay_to)
    )

    # Two behaviours lie closer together in fewer dimensions, and need a steeper reward to tell them apart.
    slope_weight = settings.gradient_penalty * min(size / settings.penalty_inputs, 1)

    def logit(theta: PyTree, inputs: Array) -> Array:
        return network.apply(theta, inputs)[..., 0]

    def inputs_of(steps: Transition) -> Array:
        return join_inputs(steps.observation, steps.action, steps.next_observation)

    def absorbing(theta: PyTree) -> Array:
        return jax.nn.sigmoid(ABSORBING_GAIN * theta["absorbing"])

    def pose(
        state: GACState, policy: Policy, learner: Source, expert: Source, axis_name: str | None
    ) -> Problem:
        sources = DeviceSource(learner, axis_name), DeviceSource(expert, axis_name)
        return Problem(payoff(policy), state.theta, policy, *sources, axis_name)

    def payoff(policy: Policy) -> RewardFn:
        return functools.partial(bundle.payoff, discount=policy.discount)

    def init(key: Key) -> GACState:
        theta_key, estimator_key = jax.random.split(key)
        theta = first_theta(theta_key)
        return GACState(
            theta, jax.tree.map(jnp.copy, theta), optimizer.init(theta), estimator.init(estimator_key)
        )

    def reward(theta: PyTree, observation: Array, action: Array, next_observation: Array) -> Array:
        inputs = join_inputs(observation, action, next_observation)
        return jax.nn.sigmoid(logit(theta, inputs))

    def penalty(theta: PyTree, problem: Problem, key: Key) -> tuple[Array, Metrics]:
        """Keeps the logit smooth between the two sides, and the sigmoid out of its flat ends."""
        learner_key, expert_key, mix_key = jax.random.split(key, 3)
        own = inputs_of(problem.learner.sample(learner_key, settings.penalty_batch).at(0))
        shown = inputs_of(problem.expert.sample(expert_key, settings.penalty_batch).at(0))
        between = own + uniform(mix_key, own[:, :1], problem.axis_name) * (shown - own)
        slope = jnp.square(jax.grad(lambda x: logit(theta, x).sum())(between)).sum(-1).mean()
        logits = logit(theta, jnp.stack([own, shown]))
        rewards = jax.nn.sigmoid(logits).mean(1)
        size = jnp.square(logits).mean() + jnp.square(ABSORBING_GAIN * theta.get("absorbing", 0))
        total = slope_weight * slope + settings.logit_penalty * size
        return total, {"reward/learner": rewards[0], "reward/expert": rewards[1], "reward/slope": slope}

    def track(
        state: GACState,
        policy: Policy,
        learner: Source,
        expert: Source,
        key: Key,
        axis_name: str | None = None,
    ) -> tuple[GACState, Metrics]:
        problem = pose(state, policy, learner, expert, axis_name)
        estimator_state, metrics = estimator.track(state.estimator, problem, key)
        return state._replace(estimator=estimator_state), metrics

    def update(
        state: GACState,
        policy: Policy,
        learner: Source,
        expert: Source,
        key: Key,
        axis_name: str | None = None,
    ) -> tuple[GACState, Metrics]:
        gradient_key, penalty_key = jax.random.split(key)
        problem = pose(state, policy, learner, expert, axis_name)
        uphill = estimator.gradient(state.estimator, problem, gradient_key)
        grads, metrics = mean_gradient(
            lambda theta: penalty(theta, problem, penalty_key), state.theta, axis_name
        )
        updates, optimizer_state = optimizer.update(
            jax.tree.map(jnp.subtract, grads, uphill), state.optimizer
        )
        theta = optax.apply_updates(state.theta, updates)
        average = optax.incremental_update(theta, state.average, settings.average_rate)
        return GACState(theta, average, optimizer_state, state.estimator), metrics

    def scorer(state: GACState, policy: Policy, transitions: Transition) -> ScoreFn:
        return estimator.scorer(state.estimator, payoff(policy), state.average, policy, transitions)

    after_end = absorbing if spec.terminates else None
    bundle = RewardLearner(init, reward, lambda state: state.average, track, update, scorer, after_end)
    return bundle
