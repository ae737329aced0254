"""Soft-optimal policies, and score iteration (Kim and Ermon 2023, Algorithms 1 and 4).

Q(x, a) = r(x, a) + discount * E V(x')      V(x) = temperature * logsumexp_a(Q(x, a) / temperature)
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxgac.errors import InputError
from jaxgac.machine import check_memory
from jaxgac.score.backup import bellman_score, score_backup
from jaxgac.tabular.linear import evaluate_policy
from jaxgac.tabular.mdp import MDP
from jaxgac.tabular.precision import in_float64, unshared, widen
from jaxgac.types import Array, PyTree

_MAX_NEWTON_STEPS = 10_000  # Far more than any problem needs but a maze, which takes a step for each turn.


class Solution(NamedTuple):
    """With a finite horizon these are the first period's, and `periods` has them all on a leading axis."""

    q: Array  # [X, A], and -inf where an action is unavailable.
    value: Array  # [X]
    policy: Array  # [X, A]
    log_policy: Array
    periods: Any = None


class Scores(NamedTuple):
    """Derivatives by the reward's parameters. `periods` is as in `Solution`."""

    q_gradient: PyTree  # [X, A, *theta.shape] leaf by leaf, and 0 where an action is unavailable.
    score: PyTree  # Of `log_policy`; shaped like `q_gradient`.
    value_gradient: PyTree  # [X, *theta.shape]
    solution: Solution
    periods: Any = None


def solve(mdp: MDP, reward: Any, temperature: Any = 1.0) -> Solution:
    """Finds the soft-optimal policy, in float64.

    Args:
        mdp: the process.
        reward: [X, A], or [horizon, X, A] for one that changes with the period.
        temperature: the scale of the logit shocks.
    """
    _check(mdp, reward, temperature, parameters=0)
    return in_float64(
        lambda: _solve(unshared(mdp), jnp.asarray(unshared(reward), jnp.float64), widen(temperature))
    )


def score_iteration(
    mdp: MDP, reward_fn: Callable[[PyTree], Any], theta: PyTree, temperature: Any = 1.0
) -> Scores:
    """Finds the Q-gradient, as the fixed point of the score backup, and the Bellman score, in float64.

    Args:
        mdp: the process.
        reward_fn: any differentiable function from `theta` to a reward, as `solve` takes it.
        theta: a pytree of parameters.
        temperature: the scale of the logit shocks.
    """

    def compute() -> Scores:
        flat, unravel = ravel_pytree(wide := widen(theta))
        reward = jnp.asarray(reward_fn(wide), jnp.float64)
        _check(mdp, reward, temperature, flat.size)
        jacobian = jax.jacfwd(lambda flat: jnp.asarray(reward_fn(unravel(flat)), jnp.float64))(flat)
        return _shaped_like(wide, _iterate(unshared(mdp), reward, jacobian, widen(temperature)))

    return in_float64(compute)


def soft_backup(q: Array, available: Array, temperature: Array | float) -> Solution:
    """Returns the value and the policy that go with [..., A] action values."""
    logits = jnp.where(available, q / temperature, -jnp.inf)
    top = jax.lax.stop_gradient(logits.max(-1, keepdims=True))
    weights = jnp.exp(logits - top)
    total = weights.sum(-1, keepdims=True)
    value = temperature * (top + jnp.log(total))[..., 0]
    return Solution(jnp.where(available, q, -jnp.inf), value, weights / total, logits - top - jnp.log(total))


def bellman(mdp: MDP, reward: Array, available: Array, temperature: Array, next_value: Array) -> Solution:
    """One soft Bellman backup of every state."""
    return soft_backup(reward + mdp.discount * mdp.expect(next_value), available, temperature)


def score_step(
    solution: Solution, jacobian: Array, discount: Array, next_value_gradient: Array, temperature: Array
) -> Scores:
    """One score backup, from the [..., A, D] reward Jacobian and the expected next value gradient."""
    possible = (solution.q > -jnp.inf)[..., None]
    q_gradient = jnp.where(possible, score_backup(jacobian, discount, next_value_gradient), 0)
    value_gradient = (solution.policy[..., None] * q_gradient).sum(-2)
    score = bellman_score(q_gradient, value_gradient[..., None, :], temperature)
    return Scores(q_gradient, jnp.where(possible, score, 0), value_gradient, solution)


def stationary_values(mdp: MDP, reward: Array, available: Array, temperature: Array, guess: Array) -> Array:
    """Solves the soft Bellman equation by Newton's method, which is policy iteration, from any `guess`.

    Derivatives of every order come from the implicit function theorem, not from the steps taken.
    """

    @jax.custom_jvp
    def values(mdp: MDP, reward: Array, available: Array, temperature: Array, guess: Array) -> Array:
        def unfinished(carry: tuple[Array, Solution, Array]) -> Array:
            value, solution, steps = carry
            rounding = 1e-14 * (jnp.abs(value).max() + temperature)
            return (jnp.abs(solution.value - value).max() > rounding) & (steps < _MAX_NEWTON_STEPS)

        def newton(carry: tuple[Array, Solution, Array]) -> tuple[Array, Solution, Array]:
            value, solution, steps = carry
            residual = (solution.value - value)[:, None]
            value += evaluate_policy(mdp, solution.policy, mdp.discount, residual)[:, 0]
            return value, bellman(mdp, reward, available, temperature, value), steps + 1

        first = guess, bellman(mdp, reward, available, temperature, guess), jnp.zeros((), jnp.int32)
        value, _, steps = jax.lax.while_loop(unfinished, newton, first)
        return jnp.where(steps < _MAX_NEWTON_STEPS, value, jnp.nan)

    @values.defjvp
    def _(inputs: tuple, tangents: tuple) -> tuple[Array, Array]:
        mdp, value = inputs[0], values(*inputs)
        solution, change = jax.jvp(functools.partial(bellman, next_value=value), inputs[:-1], tangents[:-1])
        return value, evaluate_policy(mdp, solution.policy, mdp.discount, change.value[:, None])[:, 0]

    return values(mdp, reward, available, temperature, guess)


def stationary_value_gradient(mdp: MDP, solution: Solution, jacobian: Array) -> Array:
    """The policy's mean of the score backup's fixed point, by one linear solve. `jacobian` is [X, A, D]."""
    direct = (solution.policy[..., None] * jnp.where((solution.q > -jnp.inf)[..., None], jacobian, 0)).sum(1)
    return evaluate_policy(mdp, solution.policy, mdp.discount, direct)


@jax.jit
def _solve(mdp: MDP, reward: Array, temperature: Array) -> Solution:
    mdp = mdp.normalized()
    # Minus infinity rules an action out too. Masking the reward keeps every derivative finite.
    allowed = mdp.available & ~jnp.isneginf(reward)
    reward, nothing = jnp.where(allowed, reward, 0), jnp.zeros(mdp.shape[0], jnp.float64)

    if mdp.horizon is None:
        value = stationary_values(mdp, reward, allowed, temperature, nothing)
        return bellman(mdp, reward, allowed, temperature, value)

    def period(value: Array, inputs: tuple) -> tuple[Array, Solution]:
        solution = bellman(mdp, inputs[0], inputs[1], temperature, value)
        return solution.value, solution

    inputs = tuple(jnp.broadcast_to(x, (mdp.horizon, *mdp.shape)) for x in (reward, allowed))
    return _first_period(jax.lax.scan(period, nothing, inputs, reverse=True)[1])


@jax.jit
def _iterate(mdp: MDP, reward: Array, jacobian: Array, temperature: Array) -> Scores:
    solution, mdp = _solve(mdp, reward, temperature), mdp.normalized()
    if mdp.horizon is None:
        following = mdp.expect(stationary_value_gradient(mdp, solution, jacobian))
        return score_step(solution, jacobian, mdp.discount, following, temperature)

    def period(value_gradient: Array, inputs: tuple[Solution, Array]) -> tuple[Array, Scores]:
        scores = score_step(*inputs, mdp.discount, mdp.expect(value_gradient), temperature)
        return scores.value_gradient, scores

    jacobian = jnp.broadcast_to(jacobian, (mdp.horizon, *jacobian.shape[-3:]))
    last = jnp.zeros_like(jacobian[0, :, 0])
    scores = jax.lax.scan(period, last, (solution.periods, jacobian), reverse=True)[1]
    return _first_period(scores)._replace(solution=solution)


def _first_period(periods: Any) -> Any:
    return jax.tree.map(lambda x: x[0], periods)._replace(periods=periods)


def _shaped_like(theta: PyTree, scores: Scores) -> Scores:
    """Splits the last axis of each derivative into the leaves of `theta`."""
    leaves, structure = jax.tree.flatten(theta)
    borders = np.cumsum([leaf.size for leaf in leaves])[:-1]

    def split(flat: Array) -> PyTree:
        parts = zip(jnp.split(flat, borders, -1), leaves, strict=True)
        return jax.tree.unflatten(
            structure, [part.reshape(flat.shape[:-1] + leaf.shape) for part, leaf in parts]
        )

    periods = scores.periods and _shaped_like(theta, scores.periods)
    return Scores(
        split(scores.q_gradient), split(scores.score), split(scores.value_gradient), scores.solution, periods
    )


def _check(mdp: MDP, reward: Any, temperature: Any, parameters: int) -> None:
    shapes = [mdp.shape] + ([(mdp.horizon, *mdp.shape)] if mdp.horizon else [])
    if np.shape(reward) not in shapes:
        raise InputError(
            f"The reward has shape {np.shape(reward)}, but must have {' or '.join(map(str, shapes))}."
        )
    if not isinstance(temperature, jax.core.Tracer) and not 0 < temperature < np.inf:
        raise InputError(f"temperature must be above 0, not {temperature}.")
    if not isinstance(reward, jax.core.Tracer) and not isinstance(mdp.available, jax.core.Tracer):
        bad = mdp.available & ~(np.asarray(reward) < np.inf)
        if bad.any():
            raise InputError(f"The reward at {np.argwhere(bad)[0].tolist()} is not a finite number.")
    check_memory(
        32 * math.prod(shapes[-1]) * (1 + parameters),
        f"A solution of shape {shapes[-1]} with {parameters:,} parameters",
        "Use fewer parameters or periods at a time.",
    )
