"""Maximum likelihood, and its standard errors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.tabular.engine import Engine
from jaxgac.tabular.information import faded_parameters, whitening
from jaxgac.tabular.likelihood import Likelihood, Point
from jaxgac.types import Array

_TOLERANCE = 1e-10  # On the squared distance to the maximum, in standard errors.
_SCORING_STEPS = 40  # Fisher scoring is quick where the model fits. Elsewhere BFGS takes over.
_JOINT_STEPS = 15
_BFGS_STEPS = 300  # Between two renewals of its coordinates.
_HALVINGS = 40


class Optimum(NamedTuple):
    point: Point
    converged: bool
    iterations: int
    covariance: np.ndarray
    curvature: np.ndarray  # What the covariance inverts. Where it is singular, there are no standard errors.


def maximize(
    likelihood: Likelihood, start: Point, free: np.ndarray, max_iterations: int, cluster: bool
) -> Optimum:
    """Climbs from `start` along the `free` parameters, which is a mask."""
    point, value, iterations, stalled = start, likelihood.value(start), 0, False
    # With hidden types, the information about known ones is a poor guide, and scoring is slow.
    scoring_steps = _SCORING_STEPS // 4 if likelihood.mixed else _SCORING_STEPS
    if not (likelihood.mixed or likelihood.engine.mdp.horizon):
        limit = min(max_iterations, _JOINT_STEPS)
        theta, guess, steps, settled = _joint_search(
            likelihood.engine,
            start.theta,
            start.values,
            likelihood.cells.state,
            likelihood.counts(start),
            free,
            limit,
        )
        if settled and likelihood.value(found := likelihood.at(np.asarray(theta), guess)) > value:
            point, value, iterations = found, likelihood.value(found), int(steps)
    while True:
        moving = free & ~faded_parameters(start.scores, point.scores)
        basis = _basis(likelihood.expected_information(point), moving)
        slope = basis.T @ likelihood.gradient(point)
        # Once steps stop paying, rounding in a sum over many choices is what is left.
        converged = slope @ slope < (1e-5 if stalled else _TOLERANCE)
        if converged or stalled or iterations >= max_iterations:
            break
        if iterations < scoring_steps:
            point, steps = _line_search(likelihood, point, value, basis @ slope), 1
        else:
            point, steps = _bfgs(likelihood, point, basis, min(_BFGS_STEPS, max_iterations - iterations))
        before, value = value, likelihood.value(point)
        stalled = iterations >= scoring_steps and value - before < 1e-13 * abs(value)
        iterations += steps
    return Optimum(point, bool(converged), iterations, *_covariance(likelihood, point, moving, cluster))


@jax.jit
def _joint_search(
    engine: Engine, theta: Array, values: Array, states: Array, counts: Array, free: Array, limit: Array
) -> tuple[Array, Array, Array, Array]:
    """Moves the values and the parameters together, with one linear solve for each scoring step.

    Where it settles, that is at the maximum, for a third of the solves. It has no safeguards, so the careful
    search takes over from its start where it does not.
    """

    def step(carry: tuple) -> tuple:
        theta, values, steps, _ = carry
        values, value_gradient, found = engine.newton_step(theta, values)
        policy, scores = found.solution.policy[states], found.score[states] * free
        expected = counts.sum(1, keepdims=True) * policy
        gradient = ((counts - expected)[..., None] * scores).sum((0, 1))
        information = jnp.einsum("ca,cap,caq->pq", expected, scores, scores) + jnp.diag(~free)
        change = jax.scipy.linalg.solve(information, gradient, assume_a="pos")
        return theta + change, values + value_gradient @ change, steps + 1, gradient @ change

    first: tuple = theta, values, jnp.zeros((), int), jnp.array(jnp.inf, float)
    theta, values, steps, left = jax.lax.while_loop(
        lambda c: (c[3] > _TOLERANCE) & (c[2] < limit), step, first
    )
    return theta, values, steps, left <= _TOLERANCE


def _basis(information: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Directions in the free parameters, each one standard error long."""
    return whitening(information * np.outer(free, free))


def _line_search(likelihood: Likelihood, point: Point, value: float, step: np.ndarray) -> Point:
    # Far from the maximum the information can be tiny, and a full step would saturate the logits.
    largest = np.abs(point.scores @ step)[likelihood.counts(point) > 0].max()
    step = step / max(largest / 10, 1)
    for _ in range(_HALVINGS):
        trial = likelihood.at(point.theta + step)
        if likelihood.value(trial) >= value - 1e-11 * abs(value):
            return trial
        step = step / 2
    return point


def _bfgs(likelihood: Likelihood, point: Point, basis: np.ndarray, steps: int) -> tuple[Point, int]:
    from scipy import optimize  # Slow to import, and most fits never come here.

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = likelihood.value_and_gradient(point.theta + basis @ z)
        return (-value, -basis.T @ gradient) if np.isfinite(gradient).all() else (np.inf, np.zeros_like(z))

    options = {"maxiter": steps, "gtol": 1e-6}
    result = optimize.minimize(loss, np.zeros(basis.shape[1]), jac=True, method="BFGS", options=options)
    return likelihood.at(point.theta + basis @ result.x), max(result.nit, 1)


def _covariance(
    likelihood: Likelihood, point: Point, free: np.ndarray, cluster: bool
) -> tuple[np.ndarray, np.ndarray]:
    if not cluster:
        basis = _basis(information := likelihood.outer_product(point), free)
        return basis @ basis.T, information
    # The sandwich. Its bread is the observed Hessian, by central differences of the exact gradient.
    basis = _basis(information := likelihood.expected_information(point), free)
    steps = 1e-4 * basis / np.maximum(np.abs(point.scores @ basis).max((0, 1)), 1)
    ends = [[likelihood.value_and_gradient(point.theta + h * step)[1] for step in steps.T] for h in (1, -1)]
    hessian = np.reshape(np.array(ends[0]) - np.array(ends[1]), steps.T.shape) @ steps / 2
    bread = steps @ np.linalg.pinv(hessian, hermitian=True) @ steps.T
    influence = likelihood.person_scores(point) @ bread
    return influence.T @ influence * len(influence) / (len(influence) - 1), information
