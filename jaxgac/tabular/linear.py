"""Policy evaluation without a horizon: solving `(I - discount * P_policy) v = b`.

Sweeps contract only by the discount, so at 0.9999 it would take 300,000 of them to match one linear solve.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.tabular.mdp import MDP, Sparse
from jaxgac.types import Array

DENSE_LIMIT = 1_000  # Sparse transitions with up to this many states are solved as dense ones.


def evaluate_policy(
    mdp: MDP, policy: Array, discount: Array | float, payoff: Array, *, transpose: bool = False
) -> Array:
    """Returns the discounted sum of an [X, D] `payoff` from each state.

    With `transpose`, `payoff` is a distribution over first states, and the result counts discounted visits.
    """
    size, transitions = mdp.shape[0], mdp.transitions
    if not isinstance(transitions, Sparse):
        moves = (policy[..., None] * transitions).sum(1)
    else:
        weights = (policy[..., None] * transitions.probability).reshape(size, -1)
        columns = jnp.reshape(transitions.next_state, (size, -1))
        if size > DENSE_LIMIT:
            return _solve_sparse(discount * weights, columns, payoff, transpose)
        moves = jnp.zeros((size, size), weights.dtype).at[jnp.arange(size)[:, None], columns].add(weights)
    return _solve_dense(jnp.eye(size, dtype=moves.dtype) - discount * moves, payoff, transpose)


def _solve_dense(system: Array, payoff: Array, transpose: bool) -> Array:
    # The diagonal dominates each row, so the transpose factorises without swapping any. Leaving out the
    # permutation saves a third of the time on a small model.
    factors = jax.lax.linalg.lu(jax.lax.stop_gradient(system).T)[0]
    part = functools.partial(jax.lax.linalg.triangular_solve, factors, left_side=True)

    def solve(transposed: bool, _: object, b: Array) -> Array:
        if transposed:
            return part(part(b, lower=True, unit_diagonal=True))
        return part(part(b, transpose_a=True), lower=True, unit_diagonal=True, transpose_a=True)

    return _differentiable(lambda v: (system.T if transpose else system) @ v, solve, payoff, transpose)


def _differentiable(product: Callable, solve: Callable, payoff: Array, transpose: bool) -> Array:
    solvers = (functools.partial(solve, transposed) for transposed in (transpose, not transpose))
    return jax.lax.custom_linear_solve(product, payoff, *solvers)


def _solve_sparse(weights: Array, columns: Array, payoff: Array, transpose: bool) -> Array:
    def forward(v: Array) -> Array:
        return v - (weights[..., None] * v[columns]).sum(1)

    def backward(v: Array) -> Array:
        return v.at[columns].add(-weights[..., None] * v[:, None])

    def solve(transposed: bool, _: object, b: Array) -> Array:
        # A callback narrows float64 unless it is enabled globally, so the numbers travel as their bits.
        bits = [jax.lax.bitcast_convert_type(x, jnp.uint32) for x in (weights, b)]
        on_host = functools.partial(_solve_on_host, transposed)
        result = jax.pure_callback(
            on_host, bits[1], columns.astype(jnp.int32), *bits, vmap_method="sequential"
        )
        return jax.lax.bitcast_convert_type(result, jnp.float64)

    return _differentiable(backward if transpose else forward, solve, payoff, transpose)


def _solve_on_host(transposed: bool, columns: Array, weight_bits: Array, payoff_bits: Array) -> np.ndarray:
    """GMRES suits a process that mixes fast, whose LU factors fill in. LU suits one that moves locally."""
    from scipy import sparse
    from scipy.sparse import linalg

    weights, payoff = (np.array(bits).view(np.float64)[..., 0] for bits in (weight_bits, payoff_bits))
    size, width = weights.shape
    moves = sparse.csr_array((weights.ravel(), np.ravel(columns), width * np.arange(size + 1)), (size, size))
    system = sparse.eye_array(size) - (moves.T if transposed else moves)
    result = np.empty_like(payoff)
    for index, b in enumerate(payoff.T):
        v, _ = linalg.gmres(system, b, rtol=1e-14, restart=40, maxiter=5)
        if not np.linalg.norm(system @ v - b) <= 1e-13 * (np.linalg.norm(v) + np.linalg.norm(b)):
            result[:, index:] = linalg.splu(system.tocsc()).solve(payoff[:, index:])
            break
        result[:, index] = v
    return result[..., None].view(np.uint32)
