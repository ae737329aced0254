"""A finite Markov decision process without its reward."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.errors import InputError, check_range
from jaxgac.types import Array

MAX_HORIZON = 1_000_000
_SUM_TOLERANCE = 1e-6  # Wide enough for probabilities that were rounded to float32.


class Sparse(NamedTuple):
    """Transitions as up to K successors of each state and action. Spare places have probability 0."""

    next_state: Any  # [X, A, K] integers
    probability: Any  # [X, A, K]

    @classmethod
    def from_matrix(cls, matrix: Any) -> "Sparse":
        """Converts a SciPy sparse array of shape [X, A, X], or [X * A, X] with row `x * A + a`."""
        states = matrix.shape[-1]
        if matrix.shape[0] % states:
            raise InputError(f"Sparse transitions must have shape [X * A, X], not {matrix.shape}.")
        rows = matrix.reshape((-1, states)).tocsr()
        counts = np.diff(rows.indptr)
        used = np.arange(max(counts.max(), 1)) < counts[:, None]
        next_state, probability = np.zeros(used.shape, np.int32), np.zeros(used.shape)
        next_state[used], probability[used] = rows.indices, rows.data
        return cls(*(x.reshape(states, -1, used.shape[1]) for x in (next_state, probability)))

    @classmethod
    def from_dense(cls, transitions: np.ndarray) -> "Sparse":
        width = max(np.count_nonzero(transitions, axis=-1).max(), 1)
        next_state = np.argsort(transitions == 0, axis=-1, kind="stable")[..., :width].astype(np.int32)
        return cls(next_state, np.take_along_axis(transitions, next_state, -1))

    def average(self, at_successors: Array) -> Array:
        """Averages [X, A, K, ...] values over the successors."""
        weights = jnp.expand_dims(self.probability, range(3, at_successors.ndim))
        return (weights * at_successors).sum(2)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass(frozen=True, eq=False)
class MDP:
    """X states and A actions. Arrays are checked here, unless they are being traced.

    Attributes:
        transitions: [X, A, X] probabilities, a `Sparse`, or a SciPy sparse array.
        initial: [X] probabilities of the first state. Even by default.
        discount: from 0 to just under 1, or up to 1 with a finite horizon.
        horizon: the number of decisions, or None for no end.
        available: [X, A] booleans. An unavailable action has probability 0, and needs no transitions.
    """

    transitions: Any
    initial: Any = None
    discount: Any = 0.95
    horizon: int | None = None
    available: Any = None

    def __post_init__(self) -> None:
        transitions = self.transitions
        if hasattr(transitions, "tocsr"):
            transitions = Sparse.from_matrix(transitions)
        elif isinstance(transitions, Sparse):
            transitions = Sparse(_array(transitions.next_state, None), _array(transitions.probability, float))
        else:
            transitions = _array(transitions, float)
        vars(self)["transitions"] = transitions
        self._check_transition_shape()
        states = self.shape[0]
        vars(self).update(
            initial=np.full(states, 1 / states) if self.initial is None else _array(self.initial, float),
            available=np.ones(self.shape, bool) if self.available is None else _array(self.available, bool),
            discount=_array(self.discount, float),
        )
        for name, shape in (("initial", (states,)), ("available", self.shape), ("discount", ())):
            if getattr(self, name).shape != shape:
                raise InputError(f"{name} has shape {getattr(self, name).shape}, but must have {shape}.")
        if self.horizon is not None:
            check_range("horizon", self.horizon, 1, MAX_HORIZON)
        if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            self._check_values()

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions."""
        return self._probabilities.shape[:2]

    def expect(self, values: Array) -> Array:
        """Takes [X, ...] values of the next state to their [X, A, ...] expectation."""
        if isinstance(self.transitions, Sparse):
            return self.transitions.average(values[self.transitions.next_state])
        return jnp.tensordot(self.transitions, values, 1)

    def normalized(self) -> "MDP":
        """The same process in float64, with rows that sum to 1 exactly: a high discount magnifies a gap."""
        xp = self._probabilities.__array_namespace__()  # NumPy, or JAX in a trace.
        rows = xp.where(self.available[..., None], self._probabilities.astype(float), 0)
        rows /= xp.where(self.available, rows.sum(-1), 1)[..., None]
        sparse = isinstance(self.transitions, Sparse)
        return self._with(self.transitions._replace(probability=rows) if sparse else rows)

    def sparse(self) -> "MDP":
        return (
            self if isinstance(self.transitions, Sparse) else self._with(Sparse.from_dense(self.transitions))
        )

    def _with(self, transitions: Any) -> "MDP":
        leaves = transitions, self.initial, self.discount.astype(float), self.available
        return self.tree_unflatten(self.horizon, leaves)

    def tree_flatten(self) -> tuple[tuple, int | None]:
        return (self.transitions, self.initial, self.discount, self.available), self.horizon

    @classmethod
    def tree_unflatten(cls, horizon: int | None, leaves: tuple) -> "MDP":
        mdp = object.__new__(cls)  # JAX rebuilds pytrees around placeholders, which cannot be checked.
        names = ("transitions", "initial", "discount", "available")
        vars(mdp).update(zip(names, leaves, strict=True), horizon=horizon)
        return mdp

    @property
    def _probabilities(self) -> Any:
        return self.transitions.probability if isinstance(self.transitions, Sparse) else self.transitions

    def _check_transition_shape(self) -> None:
        shape = self._probabilities.shape
        if isinstance(self.transitions, Sparse):
            other = self.transitions.next_state
            if len(shape) != 3 or 0 in shape or other.shape != shape or other.dtype.kind not in "iu":
                raise InputError(
                    "Sparse transitions need integer next states and probabilities of one shape [X, A, K], "
                    f"not {other.dtype} {other.shape} and {shape}."
                )
        elif len(shape) != 3 or 0 in shape or shape[0] != shape[2]:
            raise InputError(f"transitions must have shape [X, A, X], not {shape}.")

    def _check_values(self) -> None:
        if not (0 <= self.discount < 1 or (self.discount == 1 and self.horizon)):
            top = "1" if self.horizon else "just under 1 when there is no horizon"
            raise InputError(f"discount must be from 0 to {top}, not {self.discount}.")
        if not (has_action := self.available.any(1)).all():
            raise InputError(f"available leaves state {has_action.argmin()} without any action.")
        if (bad := self.available & ~_is_distribution(self._probabilities)).any():
            state, action = np.argwhere(bad)[0]
            row = self._probabilities[state, action]
            raise InputError(f"transitions from state {state} under action {action} {_fault(row)}.")
        if not _is_distribution(self.initial):
            raise InputError(f"The initial probabilities {_fault(self.initial)}.")
        if isinstance(self.transitions, Sparse):
            successors = self.transitions.next_state
            if successors.min() < 0 or successors.max() >= self.shape[0]:
                raise InputError(f"transitions lead outside the states 0 to {self.shape[0] - 1}.")


def _array(values: Any, dtype: type | None) -> Any:
    return values if isinstance(values, jax.core.Tracer) else np.asarray(values, dtype)


def _is_distribution(rows: np.ndarray) -> np.ndarray:
    return (np.abs(rows.sum(-1) - 1) <= _SUM_TOLERANCE) & (rows.min(-1) >= 0)


def _fault(row: np.ndarray) -> str:
    return f"include {row.min():g}" if row.min() < 0 else f"sum to {row.sum():.9g}, not to 1"
