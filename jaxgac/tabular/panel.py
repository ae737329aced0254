"""Panels of choices: checked histories, and their places in a model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxgac.errors import InputError
from jaxgac.tables import Table, canonical
from jaxgac.tabular.model import Model


class Histories(NamedTuple):
    """A table's rows by person and then period, with no period repeated or skipped."""

    table: Table
    person: np.ndarray
    period: np.ndarray

    @property
    def first(self) -> np.ndarray:
        """Whether each row begins a history."""
        return np.append(True, self.person[1:] != self.person[:-1])

    def take(self, rows: np.ndarray) -> "Histories":
        return Histories(self.table.take(rows), self.person[rows], self.period[rows])


class Panel(NamedTuple):
    """N choices by I people, in order of person and period, with K possible types (1 if none is hidden)."""

    person: np.ndarray  # [N], from 0
    period: np.ndarray  # [N], and all 0 without a horizon
    states: np.ndarray  # [N, K], for each type
    action: np.ndarray  # [N]
    prior: np.ndarray  # [I, K]

    @property
    def starts(self) -> np.ndarray:
        """Each person's first row."""
        return np.flatnonzero(np.append(True, self.person[1:] != self.person[:-1]))


def read_histories(table: Table, person: str, period: str) -> Histories:
    histories = Histories(table, table.identifiers(person), table.integers(period))
    people, periods = np.diff(histories.person), np.diff(histories.period)
    if ((people < 0) | ((people == 0) & (periods < 0))).any():
        histories = histories.take(np.lexsort((histories.period, histories.person)))
    table, steps = histories.table, np.diff(histories.period)
    if (broken := ~histories.first[1:] & (steps != 1)).any():
        row = broken.argmax() + 1
        who, now = f"{person} {table.columns[canonical(person)][row]}", histories.period[row]
        if steps[row - 1] == 0:
            table.refuse(row, f"{who} has {period} {now} twice (also {table.unit} {table.rows[row - 1]}).")
        table.refuse(row, f"{who} has a gap: {period} goes from {histories.period[row - 1]} to {now}.")
    return histories


def check_periods(histories: Histories, horizon: int | None) -> np.ndarray:
    """Returns each row's period in the model, which is always 0 without a horizon."""
    period = histories.period
    if horizon and (outside := (period < 0) | (period >= horizon)).any():
        row = outside.argmax()
        histories.table.refuse(row, f"period {period[row]} is outside the horizon, 0 to {horizon - 1}.")
    return period if horizon else np.zeros_like(period)


def type_candidates(model: Model, variables: dict[str, np.ndarray]) -> np.ndarray:
    """Numbers N rows of state variables under each of K types, as [N, K]. A state the model lacks is -1."""

    def index(columns: Mapping[str, Any]) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays(
            np.broadcast_arrays(*(np.float64(columns[name]) for name in model.states))
        )

    states = index(model.states)
    if not states.is_unique:
        raise InputError(f"Two of the model's states have the same {', '.join(model.states)}.")
    if model.hidden is None or model.hidden in variables:
        return states.get_indexer(index(variables))[:, None]
    types = np.unique(model.states[model.hidden])
    return np.stack([states.get_indexer(index(variables | {model.hidden: kind})) for kind in types], 1)


def locate(model: Model, histories: Histories, variables: dict[str, np.ndarray], action: np.ndarray) -> Panel:
    """Finds each row's state in the model, and refuses what the model says cannot happen.

    With a horizon, `histories.period` must be the model's. The hidden type is summed out unless `variables`
    has it; its prior is the initial distribution's, given a person's first state.
    """
    table, mdp = histories.table, model.mdp
    period = check_periods(histories, mdp.horizon)
    states = type_candidates(model, variables)
    hidden = states.shape[1] > 1

    def describe(row: Any) -> str:
        return ", ".join(f"{name} = {values[row]:g}" for name, values in variables.items())

    reach = mdp.shape[0] if model.reach is None else np.asarray(model.reach)[period, None]
    if (impossible := ((states < 0) | (states >= reach)).any(1)).any():
        row = impossible.argmax()
        table.refuse(
            row, f"the model has no state {describe(row)}{f' in period {period[row]}' * bool(mdp.horizon)}."
        )
    if (barred := ~mdp.available[states, action[:, None]].all(1)).any():
        row = barred.argmax()
        table.refuse(row, f"{model.actions[action[row]]} cannot be chosen at {describe(row)}.")
    moves, before = mdp.sparse().transitions, (states[:-1], action[:-1, None])
    follows = ((moves.next_state[before] == states[1:, :, None]) & (moves.probability[before] > 0)).any(
        (1, 2)
    )
    if (leap := ~follows & ~histories.first[1:]).any():
        row = leap.argmax()
        table.refuse(
            row + 1, f"{describe(row + 1)} cannot follow {model.actions[action[row]]} at {describe(row)}."
        )

    first = np.flatnonzero(histories.first)
    prior = mdp.initial[states[first]] if hidden else np.ones((len(first), 1))
    if hidden and (late := (prior.sum(1) == 0) | (period[first] != 0)).any():
        row = first[late.argmax()]
        table.refuse(
            row, f"with types unobserved a history must begin as the model does, not at {describe(row)}."
        )
    return Panel(histories.first.cumsum() - 1, period, states, action, prior / prior.sum(1, keepdims=True))
