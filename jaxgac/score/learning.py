"""Score learning (Algorithm 2): networks that learn the Q-gradient and the score from transitions."""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from jaxgac.parallel import mean_gradient
from jaxgac.score.backup import bellman_score, score_backup
from jaxgac.types import Array, Key, Metrics, Network, PyTree


class ScoreState(NamedTuple):
    q_gradient: PyTree
    target: PyTree
    score: PyTree
    q_gradient_optimizer: optax.OptState
    score_optimizer: optax.OptState


class ScoreLearner(NamedTuple):
    """Pure functions over a `ScoreState`. `inputs` is whatever encodes a state and an action, [B, D].

    Attributes:
        init: `(key) -> state`.
        update_q_gradient: `(state, inputs, reward_gradient, discount, next_inputs, weights, axis_name=None)
            -> (state, metrics)`. One step of regression on the backup. `next_inputs` holds the policy's
            action (online) or the logged one (offline). `reward_gradient` is [B, P]; `discount` and
            `weights` are [B].
        update_score: `(state, inputs, other_inputs, axis_name=None) -> (state, metrics)`. One step of
            regression on `g(x, a) - g(x, b)`, where `other_inputs` holds `b` drawn from the policy at `x`.
        q_gradient: `(state, inputs) -> [B, P]`.
        score: `(state, inputs) -> [B, P]`, at temperature 1.
    """

    init: Callable[[Key], ScoreState]
    update_q_gradient: Callable[..., tuple[ScoreState, Metrics]]
    update_score: Callable[..., tuple[ScoreState, Metrics]]
    q_gradient: Callable[[ScoreState, Array], Array]
    score: Callable[[ScoreState, Array], Array]


def make_score_learner(
    network: Network, optimizer: optax.GradientTransformation, target_rate: float
) -> ScoreLearner:
    """Builds Algorithm 2 from a network with one output for each reward parameter."""

    def init(key: Key) -> ScoreState:
        q_gradient, score = map(network.init, jax.random.split(key))
        target = jax.tree.map(jnp.copy, q_gradient)
        return ScoreState(q_gradient, target, score, optimizer.init(q_gradient), optimizer.init(score))

    def regress(
        params: PyTree,
        optimizer_state: optax.OptState,
        inputs: Array,
        targets: Array,
        weights: Array | float,
        axis_name: str | None,
    ) -> tuple[PyTree, optax.OptState, Array]:
        def loss(params: PyTree) -> tuple[Array, Array]:
            outputs = network.apply(params, inputs)
            chex.assert_equal_shape([outputs, targets])
            error = jnp.mean(weights * jnp.square(outputs - targets).sum(-1))
            return error, error

        grads, error = mean_gradient(loss, params, axis_name)
        updates, optimizer_state = optimizer.update(grads, optimizer_state, params)
        return optax.apply_updates(params, updates), optimizer_state, error

    def update_q_gradient(
        state: ScoreState,
        inputs: Array,
        reward_gradient: Array,
        discount: Array,
        next_inputs: Array,
        weights: Array,
        axis_name: str | None = None,
    ) -> tuple[ScoreState, Metrics]:
        targets = score_backup(reward_gradient, discount, network.apply(state.target, next_inputs))
        params, optimizer_state, error = regress(
            state.q_gradient, state.q_gradient_optimizer, inputs, targets, weights, axis_name
        )
        target = optax.incremental_update(params, state.target, target_rate)
        state = state._replace(q_gradient=params, target=target, q_gradient_optimizer=optimizer_state)
        return state, {"score/q_gradient_loss": error}

    def update_score(
        state: ScoreState, inputs: Array, other_inputs: Array, axis_name: str | None = None
    ) -> tuple[ScoreState, Metrics]:
        targets = bellman_score(q_gradient(state, inputs), q_gradient(state, other_inputs))
        params, optimizer_state, error = regress(
            state.score, state.score_optimizer, inputs, targets, 1.0, axis_name
        )
        return state._replace(score=params, score_optimizer=optimizer_state), {"score/loss": error}

    def q_gradient(state: ScoreState, inputs: Array) -> Array:
        return network.apply(state.q_gradient, inputs)

    def score(state: ScoreState, inputs: Array) -> Array:
        return network.apply(state.score, inputs)

    return ScoreLearner(init, update_q_gradient, update_score, q_gradient, score)
