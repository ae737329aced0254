"""Solves a `Model` for estimation and counterfactuals, keeping only values and their gradients.

A Q-gradient for every state, action and parameter can take hundreds of gigabytes. Here it exists for one
block of states at a time. Values lie in one flat array: period after period, or just once without a horizon.
Everything must be called with 64-bit types enabled.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.machine import check_memory
from jaxgac.tabular.linear import evaluate_policy
from jaxgac.tabular.mdp import MDP, Sparse
from jaxgac.tabular.model import Model, State, Statistics
from jaxgac.tabular.precision import unshared
from jaxgac.tabular.solver import (
    Scores,
    Solution,
    score_step,
    soft_backup,
    stationary_value_gradient,
    stationary_values,
)
from jaxgac.types import Array

_BLOCK = 2048  # States handled at once: few enough to stay in a core's cache.
_GRADIENT_NUMBERS = 2**28  # The most value gradients held at once (2 GB), unless one column is larger.
_LONG_RUN = 1 - 1e-9  # The discount that stands in for a long-run average.


class Cells(NamedTuple):
    """N decision points. Without a horizon every period is 0."""

    period: Any
    state: Any


_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Engine:
    """A model as a pytree, so that its functions compile once for all models of one form and size."""

    mdp: MDP  # With sparse transitions.
    variables: State
    temperature: Any
    blocks: Cells  # The period and first state of each block, in time order.
    offsets: Any  # Where each period's values begin, and then the end.
    reward_fn: Callable = dataclasses.field(metadata=_STATIC)
    names: tuple[str, ...] = dataclasses.field(metadata=_STATIC)
    block: int = dataclasses.field(metadata=_STATIC)
    size: int = dataclasses.field(metadata=_STATIC)  # Of the values.

    @classmethod
    def of(cls, model: Model) -> "Engine":
        mdp, states = model.mdp, model.mdp.shape[0]
        block = min(_BLOCK, states) if mdp.horizon else states
        reach = np.full(mdp.horizon or 1, states) if model.reach is None else np.asarray(model.reach)
        counts = -(-reach // block)
        offsets = block * np.append(0, counts.cumsum())
        check_memory(
            32.0 * offsets[-1], f"A model with {offsets[-1]:,} states in all", "Shorten the horizon."
        )
        period = np.repeat(np.arange(len(counts)), counts)
        blocks = Cells(period, block * np.arange(len(period)) - offsets[period])
        variables, names = {**model.states, **model.features}, tuple(model.parameters)
        mdp, temperature, size = mdp.sparse().normalized(), np.float64(model.temperature), int(offsets[-1])
        engine = cls(mdp, variables, temperature, blocks, offsets, model.reward, names, block, size)
        # Small arrays reach a compiled function sooner as they are than through `device_put`.
        return unshared(engine) if size <= _BLOCK else jax.device_put(unshared(engine))

    def reward(self, theta: Array, cells: Cells) -> Array:
        named = dict(zip(self.names, theta, strict=True))
        reward = self.reward_fn(named, cells.period, self._state(cells))
        return jnp.where(self.mdp.available[cells.state], reward, 0)

    @jax.jit
    def solve(self, theta: Array, guess: Array | None = None) -> Array:
        """Returns the values. A reverse-mode gradient costs one more sweep, whatever the size of theta."""
        if self.mdp.horizon:
            return _finite_values(self, theta)
        reward, guess = self.reward(theta, self._block(0)), jnp.zeros(self.size) if guess is None else guess
        return stationary_values(self.mdp, reward, self.mdp.available, self.temperature, guess)

    @jax.jit
    def decide(self, theta: Array, values: Array, cells: Cells) -> Solution:
        """The policy and the values at `cells`."""
        return self._backup(theta, cells, _gather(values, self._successors(cells)))

    @jax.jit
    def scores(self, theta: Array, values: Array, cells: Cells) -> Array:
        """The [N, A, P] scores at `cells`, for as many parameters at a time as memory allows."""
        count, rows = len(theta), len(cells.state)
        blocks = 1 if rows <= _BLOCK else rows // math.gcd(rows, _BLOCK // 8)
        turns = -(-count // max(_GRADIENT_NUMBERS // self.size, 1))
        directions = jnp.eye(turns * -(-count // turns), count).reshape(turns, -1, count)

        def along(directions: Array) -> Array:
            gradients = self.value_gradient(theta, values, directions)

            def some(cells: Cells) -> tuple[Array, Array]:
                found = self._scores(theta, values, gradients, directions, cells)
                return found.score, jnp.abs(found.q_gradient).max((0, 1))

            scores, sizes = jax.lax.map(some, jax.tree.map(lambda x: x.reshape(blocks, -1), cells))
            scores = scores.reshape(-1, *scores.shape[2:])
            # A score is a difference of Q-gradients. If only their rounding is left, it is really zero.
            return jnp.where(jnp.abs(scores).max((0, 1)) * self.temperature < 1e-11 * sizes.max(0), 0, scores)

        return jnp.concatenate(list(jax.lax.map(along, directions)), -1)[..., :count]

    def newton_step(self, theta: Array, values: Array) -> tuple[Array, Array, Scores]:
        """Without a horizon: better values, their gradient and all scores, from one factorisation.

        All three are exact only where `values` already solve the model.
        """
        cells, mdp = self._block(0), self.mdp
        solution = self.decide(theta, values, cells)
        jacobian = self._jacobian(theta, jnp.eye(len(theta)), cells)
        residual = jnp.broadcast_to((solution.value - values)[:, None, None], (*mdp.shape, 1))
        both = stationary_value_gradient(mdp, solution, jnp.concatenate([residual, jacobian], -1))
        values, gradient = values + both[:, 0], both[:, 1:]
        scores = score_step(solution, jacobian, mdp.discount, mdp.expect(gradient), self.temperature)
        return values, gradient, scores._replace(solution=self.decide(theta, values, cells))

    def value_gradient(self, theta: Array, values: Array, directions: Array) -> Array:
        """Score iteration: the [size, D] derivatives of the values along [D, P] `directions`."""
        if not self.mdp.horizon:
            cells = self._block(0)
            solution, jacobian = self.decide(theta, values, cells), self._jacobian(theta, directions, cells)
            return stationary_value_gradient(self.mdp, solution, jacobian)
        return self._backward(
            jnp.zeros((self.size, len(directions))),
            lambda gradients, cells: self._scores(theta, values, gradients, directions, cells).value_gradient,
        )

    @functools.partial(jax.jit, static_argnames=("statistics", "outcomes"))
    def predict(
        self, theta: Array, values: Array, change: Array, statistics: Statistics, outcomes: Statistics
    ) -> dict[str, Any]:
        """Runs the first-order policy for `theta + change` forward: `pi * exp(score . change)`, normalised.

        Returns its choice `shares`, `statistics`, `outcomes` and first `value`, its `kl` from the policy for
        `theta`, and the `moments` (second and fourth) of the change in log-probability.
        """
        gradients = self.value_gradient(theta, values, change[None])

        def behave(cells: Cells) -> tuple[Array, dict[str, Any]]:
            scores = self._scores(theta, values, gradients, change[None], cells)
            available, shift = self.mdp.available[cells.state], scores.score[..., 0]
            tilted = soft_backup(scores.solution.log_policy + shift, available, 1.0)
            state, last = self._state(cells), (cells.period + 1 == (self.mdp.horizon or 0))[:, None]
            quantities = {
                "shares": list(jnp.eye(available.shape[1])),
                "statistics": dict(statistics(cells.period, state)),
                "outcomes": {name: last * x for name, x in outcomes(cells.period, state).items()},
                "kl": shift - tilted.value[:, None],
                "moments": [shift**2, shift**4],
            }
            return tilted.policy, jax.tree.map(lambda x: (tilted.policy * x).sum(1), quantities)

        result = self._average(behave)
        result["outcomes"] = jax.tree.map(lambda x: x * (self.mdp.horizon or 1), result["outcomes"])
        return result | {"value": self._start() @ (values + gradients[:, 0])}

    def _average(self, behave: Callable[[Cells], tuple[Array, Any]]) -> Any:
        """Averages what `behave` measures at each state over the decisions that its policy meets."""
        if not self.mdp.horizon:
            policy, measured = behave(self._block(0))
            visits = evaluate_policy(self.mdp, policy, _LONG_RUN, self.mdp.initial[:, None], transpose=True)
            return jax.tree.map(lambda x: visits[:, 0] @ x / visits.sum(), measured)

        def step(mass: Array, cells: Cells) -> tuple[Array, Any]:
            policy, measured = behave(cells)
            flow = (mass[:, None] * policy)[..., None] * self.mdp.transitions.probability[cells.state]
            return flow, jax.tree.map(lambda x: mass @ x / self.mdp.horizon, measured)

        return self._forward(self._start(), step)

    def _start(self) -> Array:
        """The initial distribution, laid out like the values."""
        return jnp.pad(self.mdp.initial, (0, self.size - self.mdp.shape[0]))

    def _backward(self, array: Array, compute: Callable[[Array, Cells], Array]) -> Array:
        """Fills `array` block by block, from the last period to the first."""

        def step(array: Array, index: Array) -> tuple[Array, None]:
            rows = compute(array, self._block(index))
            return jax.lax.dynamic_update_slice_in_dim(array, rows, index * self.block, 0), None

        return jax.lax.scan(step, array, jnp.arange(len(self.blocks.period)), reverse=True)[0]

    def _forward(self, mass: Array, spread: Callable[[Array, Cells], tuple[Array, Any]]) -> Any:
        """Carries `mass` through time. `spread` gives a block's [N, A, K] flow onward, and terms to sum."""

        def step(carry: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], Any]:
            mass, here = carry
            cells = self._block(index)
            flow, terms = spread(here, cells)
            mass = mass.at[self._successors(cells)].add(flow, mode="drop")
            # Reading only after the write lets the compiler update `mass` in place.
            return (mass, jax.lax.dynamic_slice_in_dim(mass, (index + 1) * self.block, self.block)), terms

        _, terms = jax.lax.scan(step, (mass, mass[: self.block]), jnp.arange(len(self.blocks.period)))
        return jax.tree.map(lambda x: x.sum(0), terms)

    def _block(self, index: Array | int) -> Cells:
        # A block may run past its period's last state. No mass ever reaches those rows.
        states = jnp.minimum(self.blocks.state[index] + jnp.arange(self.block), self.mdp.shape[0] - 1)
        return Cells(jnp.full(self.block, self.blocks.period[index]), states)

    def _state(self, cells: Cells) -> State:
        return {name: _widened(values[cells.state]) for name, values in self.variables.items()}

    def _successors(self, cells: Cells) -> Array:
        """Where the [N, A, K] next states' values lie. After the last period, that is past the end."""
        base = self.offsets[cells.period + 1, None, None] if self.mdp.horizon else 0
        return base + self.mdp.transitions.next_state[cells.state]

    def _expect(self, cells: Cells, at_successors: Array) -> Array:
        return Sparse(None, self.mdp.transitions.probability[cells.state]).average(at_successors)

    def _backup(self, theta: Array, cells: Cells, next_values: Array) -> Solution:
        q = self.reward(theta, cells) + self.mdp.discount * self._expect(cells, next_values)
        return soft_backup(q, self.mdp.available[cells.state], self.temperature)

    def _jacobian(self, theta: Array, directions: Array, cells: Cells) -> Array:
        _, derivative = jax.linearize(lambda theta: self.reward(theta, cells), theta)
        return jax.vmap(derivative, out_axes=-1)(directions)

    def _scores(
        self, theta: Array, values: Array, gradients: Array, directions: Array, cells: Cells
    ) -> Scores:
        solution, jacobian = self.decide(theta, values, cells), self._jacobian(theta, directions, cells)
        following = self._expect(cells, _gather(gradients, self._successors(cells)))
        return score_step(solution, jacobian, self.mdp.discount, following, self.temperature)


def _gather(array: Array, places: Array) -> Array:
    return array.at[places].get(mode="fill", fill_value=0)


def _widened(values: Array) -> Array:
    """States may be stored in a byte each, in which a reward's `experience ** 2` would overflow."""
    return values.astype(jnp.int64) if jnp.issubdtype(values.dtype, jnp.integer) else values


@jax.custom_vjp
def _finite_values(engine: Engine, theta: Array) -> Array:
    return engine._backward(
        jnp.zeros(engine.size), lambda values, cells: engine.decide(theta, values, cells).value
    )


def _values_and_saved(engine: Engine, theta: Array) -> tuple[Array, tuple]:
    values = _finite_values(engine, theta)
    return values, (engine, theta, values)


def _adjoint(saved: tuple, weights: Array) -> tuple[None, Array]:
    """Theorem 2's occupancy form: weights on values flow forward under the policy, collecting `dr/dtheta`."""
    engine, theta, values = saved

    def spread(weight: Array, cells: Cells) -> tuple[Array, Array]:
        next_values = _gather(values, engine._successors(cells))
        _, pull_back = jax.vjp(
            lambda following, theta: engine._backup(theta, cells, following).value, next_values, theta
        )
        return pull_back(weight)

    return None, engine._forward(weights, spread)


_finite_values.defvjp(_values_and_saved, _adjoint)
