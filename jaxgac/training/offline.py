"""Score learning from logged trajectories alone (Algorithm 2, offline)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from jaxgac.data.expert import logged_transitions
from jaxgac.data.loading import DemoSource, load_demos
from jaxgac.data.normalizer import Normalizer
from jaxgac.errors import InputError, TrainingError, check_range
from jaxgac.networks import make_mlp
from jaxgac.score import bellman_score, make_score_learner, reward_jacobian
from jaxgac.score.learning import ScoreState
from jaxgac.types import Array, Key, PyTree, Transition, map_rows

_SCALE_ROWS = 4096


class LearnedScores(NamedTuple):
    """Functions of `(observation, action)` with any leading batch axes. Results are shaped like theta."""

    q_gradient: Callable[[Any, Any], PyTree]
    score: Callable[[Any, Any], PyTree]
    losses: np.ndarray  # At each step of training.


def learn_scores(
    demos: DemoSource,
    reward_fn: Callable[[PyTree, Array, Array], Array],
    theta: PyTree,
    *,
    discount: float,
    temperature: float = 1.0,
    steps: int = 10_000,
    width: int = 128,
    batch_size: int = 256,
    learning_rate: float = 1e-3,
    seed: int = 0,
) -> LearnedScores:
    """Learns the Q-gradient and the Bellman score of the policy that made `demos`, without any model of it.

    The logged next action stands in for a draw from the policy. The score also needs the policy's mean of the
    Q-gradient, which the same network learns by seeing each transition again with its action hidden.

    Args:
        demos: anything that `load_demos` reads, with actions. Give discrete values as one-hot rows.
        reward_fn: `(theta, observation, action) -> scalar`, for one row.
        theta: the parameters at which the behaviour is taken to be soft-optimal.
        discount: of the agent that made the data.
        temperature: likewise.
        steps: of Adam, whose rate falls to zero along a cosine.
        width: of the network's two hidden layers.
        batch_size: transitions in each step.
        learning_rate: at the first step.
        seed: of the weights and the batches.
    """
    logged = load_demos(demos)
    if logged.actions is None:
        raise InputError(f"{logged.source} has no actions, and a score is a function of the action.")
    if not (0 <= discount < 1 and temperature > 0 and learning_rate > 0):
        raise InputError(
            "discount must be from 0 to just under 1, and temperature and learning_rate above 0."
        )
    for name, count in {"steps": steps, "width": width, "batch_size": batch_size}.items():
        check_range(name, count, 1, 10**8)
    data = logged_transitions(logged, logged.actions)
    usable = np.flatnonzero(~data.truncated | data.terminated)  # No action was logged after a time limit.
    if not usable.size:
        raise InputError(f"No episode in {logged.source} has two successive steps.")
    data, theta = jax.device_put(data), jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), theta)
    flat, unravel = ravel_pytree(theta)
    states, actions = (Normalizer.fit([(1, x)]) for x in (data.observation, data.action))

    def encode(observation: Array, action: Array, shown: bool) -> Array:
        tag = jnp.full((*action.shape[:-1], 1), shown, jnp.float32)
        return jnp.concatenate([states(observation), tag * actions(action), tag], -1)

    def jacobian(steps: Transition) -> Array:
        return reward_jacobian(
            lambda theta, step: reward_fn(theta, step.observation, step.action), theta, steps
        )

    # The network learns `(g - centre) / scale`, so that its outputs are near 1 whatever theta's units.
    # A constant can be taken out of the reward's gradient only if no episode ends, since it then pays alike.
    some = jacobian(jax.tree.map(lambda x: x[:: -(-len(x) // _SCALE_ROWS)], data))
    centre = jnp.zeros(len(flat)) if logged.terminals.any() else some.mean(0)
    spread = jnp.sqrt(jnp.square(some - centre).mean(0) / (1 - discount))
    scale = jnp.where(spread > 1e-12, spread, 1)

    network = make_mlp(
        data.observation.shape[1] + data.action.shape[1] + 1, [width] * 2, len(flat), output_gain=0
    )
    learner = make_score_learner(network, optax.adam(optax.cosine_decay_schedule(learning_rate, steps)), 0.1)

    @jax.jit
    def fit(data: Transition, usable: Array, key: Key) -> tuple[ScoreState, Array]:
        def update(state: ScoreState, key: Key) -> tuple[ScoreState, Array]:
            rows = jax.random.choice(key, usable, (batch_size,))
            batch = jax.tree.map(lambda x: x[rows], data)
            inputs = jnp.concatenate(
                [encode(batch.observation, batch.action, shown) for shown in (True, False)]
            )
            following = encode(batch.next_observation, data.action.at[rows + 1].get(mode="clip"), True)
            targets = (
                (jacobian(batch) - centre) / scale,
                jnp.where(batch.terminated, 0.0, discount),
                following,
            )
            twice = (jnp.concatenate([x, x]) for x in targets)
            state, metrics = learner.update_q_gradient(state, inputs, *twice, 1.0)
            return state, metrics["score/q_gradient_loss"]

        return jax.lax.scan(update, learner.init(key), jax.random.split(jax.random.fold_in(key, 1), steps))

    state, losses = fit(data, usable, jax.random.key(seed))
    if not np.isfinite(losses).all():
        raise TrainingError(
            "Score learning diverged. Check that the reward's gradient is finite, or lower the rate."
        )

    def value(observation: Array, action: Array, shown: bool) -> Array:
        return scale * learner.q_gradient(state, encode(observation, action, shown))

    def q_gradient(observation: Array, action: Array) -> PyTree:
        return unravel(value(observation, action, True) + centre / (1 - discount))

    def score(observation: Array, action: Array) -> PyTree:
        return unravel(
            bellman_score(value(observation, action, True), value(observation, action, False), temperature)
        )

    return LearnedScores(jax.jit(map_rows(q_gradient)), jax.jit(map_rows(score)), np.asarray(losses))
