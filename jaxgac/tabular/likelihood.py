"""The log-likelihood of a panel's choices, its gradient and its information, from Bellman scores."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.tabular.engine import Cells, Engine
from jaxgac.tabular.panel import Panel
from jaxgac.types import Array

_SMALL = 512  # A model with no more cells is quicker to take whole than to sort the panel's.


class Point(NamedTuple):
    """The model at one value of the parameters. C counts the distinct cells of the panel."""

    theta: np.ndarray
    values: Array
    log_policy: np.ndarray  # [C, A]
    scores: np.ndarray  # [C, A, P]


@jax.jit
def _policy_and_scores(
    engine: Engine, theta: Array, guess: Array, cells: Cells
) -> tuple[Array, Array, Array]:
    values = engine.solve(theta, guess)
    return values, engine.decide(theta, values, cells).log_policy, engine.scores(theta, values, cells)


@jax.jit
@jax.value_and_grad
def _value_and_gradient(
    theta: Array, engine: Engine, cells: Cells, pairs: Array, person: Array, prior: Array
) -> Array:
    chosen = engine.decide(theta, engine.solve(theta), cells).log_policy.ravel()[pairs]
    return jax.nn.logsumexp(jnp.log(prior) + jax.ops.segment_sum(chosen, person, len(prior)), 1).sum()


class Likelihood:
    """Hidden types are summed out: each person's likelihood is a mixture over them."""

    def __init__(self, engine: Engine, panel: Panel) -> None:
        self.engine, self.panel = engine, panel
        states, actions = engine.mdp.shape
        keys = panel.period[:, None] * states + panel.states
        if (everything := (engine.mdp.horizon or 1) * states) <= _SMALL:
            distinct, cell = np.arange(everything), keys
        else:
            distinct, cell = np.unique(keys, return_inverse=True)
            # Padded, so that panels of about one size share their compiled functions.
            distinct = np.pad(distinct, (0, -len(distinct) % 2 ** (len(distinct) // 8).bit_length()), "edge")
        self.cells = Cells(*np.divmod(distinct, states))
        self._shape = len(distinct), actions
        self._pairs = cell.reshape(keys.shape) * actions + panel.action[:, None]
        self._starts, self._guess = panel.starts, np.zeros(engine.size)
        self.mixed = panel.prior.shape[1] > 1
        self._known_counts = None if self.mixed else self._count(None)

    def at(self, theta: np.ndarray, guess: Any = None) -> Point:
        """Without a horizon the solver starts from `guess`, by default the last values that it found."""
        guess = self._guess if guess is None else guess
        values, log_policy, scores = _policy_and_scores(self.engine, theta, guess, self.cells)
        point = Point(theta, values, np.asarray(log_policy), np.asarray(scores))
        if not self.engine.mdp.horizon and np.isfinite(values).all():
            self._guess = np.asarray(values)
        return point

    def value_and_gradient(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """By the adjoint sweep, which costs about as much as a solve however many parameters there are."""
        panel = self.panel
        value, gradient = _value_and_gradient(
            theta, self.engine, self.cells, self._pairs, panel.person, panel.prior
        )
        return float(value), np.asarray(gradient)

    def value(self, point: Point) -> float:
        if self.mixed:
            return float(np.logaddexp.reduce(self._joint(point), 1).sum())
        counts = self.counts(point)
        return float(counts[counts > 0] @ point.log_policy[counts > 0])

    def gradient(self, point: Point) -> np.ndarray:
        return self.counts(point).ravel() @ point.scores.reshape(-1, len(point.theta))

    def counts(self, point: Point) -> np.ndarray:
        """[C, A] choices, with each person shared among the types by their posterior."""
        if self._known_counts is not None:
            return self._known_counts
        return self._count(self._posterior(point)[self.panel.person].ravel())

    def expected_counts(self, point: Point) -> np.ndarray:
        """[C, A] choices that the model expects in the panel's states."""
        return self.counts(point).sum(1, keepdims=True) * np.exp(point.log_policy)

    def expected_information(self, point: Point) -> np.ndarray:
        return second_moment(point.scores, self.expected_counts(point))

    def even_information(self, point: Point) -> np.ndarray:
        """What the information would be if every available action were equally likely."""
        counts = self.counts(point)
        return second_moment(point.scores, np.broadcast_to(counts.mean(1, keepdims=True), counts.shape))

    def person_scores(self, point: Point) -> np.ndarray:
        """[I, P] derivatives of each person's log-likelihood."""
        flat, posterior = point.scores.reshape(-1, len(point.theta)), self._posterior(point)
        return sum(  # type: ignore[return-value]
            share[:, None] * np.add.reduceat(flat[pairs], self._starts)
            for share, pairs in zip(posterior.T, self._pairs.T, strict=True)
        )

    def outer_product(self, point: Point) -> np.ndarray:
        """BHHH's information. Its unit is a choice, or a person where a hidden type ties their choices."""
        if not self.mixed:
            return second_moment(point.scores, self.counts(point))
        scores = self.person_scores(point)
        return scores.T @ scores

    def _joint(self, point: Point) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.panel.prior) + np.add.reduceat(
                point.log_policy.ravel()[self._pairs], self._starts
            )

    def _posterior(self, point: Point) -> np.ndarray:
        joint = self._joint(point)
        return np.exp(joint - np.logaddexp.reduce(joint, 1, keepdims=True))

    def _count(self, weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(self._pairs.ravel(), weights, np.prod(self._shape)).reshape(self._shape)


def second_moment(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The [P, P] sum of outer products of [C, A, P] scores, under [C, A] weights."""
    flat, weights, rows = scores.reshape(-1, scores.shape[-1]), weights.reshape(-1, 1), 4096
    # In parts that stay in the cache.
    parts = ((flat[i : i + rows], weights[i : i + rows]) for i in range(0, len(flat), rows))
    return np.sum([part.T @ (weight * part) for part, weight in parts], 0)
