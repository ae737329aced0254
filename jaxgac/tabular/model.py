"""A dynamic discrete choice model: a process, a reward with named parameters, and names for its parts."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxgac.errors import InputError, check_name, number
from jaxgac.tabular.mdp import MDP
from jaxgac.types import Array

State = Mapping[str, Array]  # Each variable's value in a batch of N states.
Statistics = Callable[[Array, State], Mapping[str, Array]]  # (period [N], state) -> name -> [N, A]


def no_statistics(period: Array, state: State) -> dict[str, Array]:
    return {}


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """What `estimate` fits, and `counterfactual` changes.

    Attributes:
        mdp: the process.
        reward: `(theta, period, state) -> [N, A]`, in JAX. `theta` maps each parameter's name to a scalar,
            `period` is [N], and `state` maps each name in `states` and `features` to its N rows.
        parameters: each parameter's name and value. Estimation starts from them.
        states: each state variable's name and its [X] values. A panel has a column for each. By default
            there is one, `state`, which numbers the states.
        actions: the actions' names, as a panel spells them. By default they are numbered from 0.
        temperature: the scale of the logit shocks.
        hidden: the state variable, if any, that is a permanent type which panels do not show.
        features: more arrays with X rows for `reward` to read.
        statistics: quantities for counterfactuals to average over all decisions, beside the choice shares.
        outcomes: likewise, but at the last decision of a finite horizon.
        reach: [horizon] counts, if period t can only be in the first `reach[t]` states. The rest are skipped.
    """

    mdp: MDP
    reward: Callable[[Mapping[str, Array], Array, State], Array]
    parameters: Mapping[str, float]
    states: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    actions: Sequence[str] = ()
    temperature: float = 1.0
    hidden: str | None = None
    features: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    statistics: Statistics = no_statistics
    outcomes: Statistics = no_statistics
    reach: Sequence[int] | None = None

    def __post_init__(self) -> None:
        size, actions = self.mdp.shape
        vars(self).update(
            states={name: np.asarray(x) for name, x in (self.states or {"state": np.arange(size)}).items()},
            features={name: np.asarray(x) for name, x in self.features.items()},
            actions=tuple(map(str, self.actions or range(actions))),
        )
        for name, values in {**self.states, **self.features}.items():
            if values.shape[:1] != (size,) or values.dtype.kind not in "biuf":
                raise InputError(
                    f"{name} must hold numbers for {size} states, not {values.dtype} {values.shape}."
                )
        if len(set(self.actions)) != actions:
            raise InputError(f"The process has {actions} actions, but their names are {self.actions}.")
        if not self.parameters or not np.isfinite(self.theta).all():
            raise InputError(f"A model needs parameters with finite values, not {dict(self.parameters)}.")
        if not 0 < self.temperature < np.inf:
            raise InputError(f"temperature must be above 0, not {self.temperature}.")
        if self.hidden is not None:
            check_name("hidden state variable", self.hidden, self.states)

    @property
    def theta(self) -> np.ndarray:
        return np.array(list(self.parameters.values()), float)

    def vector(self, values: Mapping[str, Any], default: np.ndarray) -> np.ndarray:
        """Returns `default` with the named parameters replaced. Values may be text."""
        vector, names = default.copy(), list(self.parameters)
        for name, value in values.items():
            check_name("parameter", name, names)
            vector[names.index(name)] = number(name, value)
        return vector

    def check_reward(self) -> None:
        """Refuses a reward function of the wrong shape, without compiling it."""
        rows = np.zeros(self.mdp.shape[1] + 1, int)
        state = {name: values[rows] for name, values in {**self.states, **self.features}.items()}
        theta = dict(zip(self.parameters, self.theta, strict=True))
        shape, wanted = jax.eval_shape(self.reward, theta, rows, state).shape, (len(rows), len(self.actions))
        if shape != wanted:
            raise InputError(f"For {len(rows)} states the reward has shape {shape}, but must have {wanted}.")
