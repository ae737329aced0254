"""A model from a TOML file: the panel's columns, and a utility that is linear in the parameters."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxgac.errors import InputError, check_name
from jaxgac.files import read_toml
from jaxgac.machine import check_memory
from jaxgac.tables import TableSource, canonical, read_table
from jaxgac.tabular.mdp import MDP, Sparse
from jaxgac.tabular.model import Model, State
from jaxgac.tabular.models.family import Data, Dynamics, Family
from jaxgac.tabular.models.terms import evaluate_term
from jaxgac.tabular.models.transitions import RULES, Moves, Rule, choose_rules, next_positions
from jaxgac.tabular.panel import locate, read_histories
from jaxgac.types import Array

_MAX_VALUES = 5_000  # Of one state variable.
_DESIGN = "(design)"  # No column's canonical name is in brackets.


@dataclasses.dataclass(frozen=True)
class Spec:
    """The file's contents."""

    person: str
    period: str
    choice: str
    states: list[str]
    discount: float
    utility: dict[str, dict[str, float | str]]  # Action, then parameter, then term.
    horizon: int | None = None
    first_period: int = 0
    data: str | None = None
    codes: dict[str, int | str] = dataclasses.field(default_factory=dict)
    available: dict[str, str] = dataclasses.field(default_factory=dict)
    transitions: dict[str, str | dict[str, str]] = dataclasses.field(default_factory=dict)
    start: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def parameters(self) -> dict[str, float]:
        return {name: self.start.get(name, 0.0) for terms in self.utility.values() for name in terms}


def family(path: Path) -> Family:
    spec = _read_spec(path)
    data = None if spec.data is None else path.parent / spec.data
    return Family(Dynamics(spec.discount, spec.horizon), build, functools.partial(_read, spec), data=data)


def _read_spec(path: Path) -> Spec:
    import pydantic  # Slow to import, and the other models do not need it.

    contents = read_toml(path, "model")
    try:
        for key in contents:
            check_name("key", key, [field.name for field in dataclasses.fields(Spec)])
        spec = pydantic.TypeAdapter(Spec).validate_python(contents)
        if not spec.states or len(spec.utility) < 2:
            raise InputError(
                "A model needs a state column, and a [utility.NAME] table for each of two choices or more."
            )
        if len(set(map(canonical, spec.states))) < len(spec.states):
            raise InputError("states names a column twice.")
        for action in (*spec.codes, *spec.available):
            check_name("choice", action, spec.utility)
        for name in spec.start:
            check_name("parameter", name, spec.parameters)
        for variable, given in spec.transitions.items():
            check_name("state column", variable, spec.states)
            for action, rule in (
                dict.fromkeys(spec.utility, given) if isinstance(given, str) else given
            ).items():
                check_name("choice", action, spec.utility)
                check_name("transition rule", rule, ("auto", *RULES))
    except pydantic.ValidationError as errors:
        first = errors.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return spec


def _grid(name: str, values: np.ndarray) -> np.ndarray:
    """A variable's values: those seen or, for whole numbers, every step from the least to the greatest."""
    seen = np.unique(values)
    size, step = len(seen), 0
    if size > 1 and (seen == np.round(seen)).all() and np.abs(seen).max() < 2**53:
        step = int(np.gcd.reduce(np.diff(seen).astype(int)))
        size = int(seen[-1] - seen[0]) // step + 1
    if len(seen) > _MAX_VALUES:
        raise InputError(
            f"{name} has {len(seen):,} values. A state must be discrete: group it into bins first."
        )
    return seen[0] + step * np.arange(size) if step and size <= 2 * len(seen) else seen


def _read(spec: Spec, source: TableSource, dynamics: Dynamics) -> Data:
    table = read_table(source, (spec.person, spec.period, spec.choice, *spec.states))
    histories = read_histories(table, spec.person, spec.period)
    table = histories.table
    action = table.choices(spec.choice, [[name, spec.codes.get(name, name)] for name in spec.utility])
    variables = {name: table.numbers(name) for name in spec.states}
    grids = {name: _grid(name, values) for name, values in variables.items()}
    _check_size(spec, [len(grid) for grid in grids.values()])
    positions = [np.searchsorted(grids[name], variables[name]) for name in spec.states]
    state = np.ravel_multi_index(positions, [len(grid) for grid in grids.values()])

    rows = {name: ~histories.first[1:] & (action[:-1] == index) for index, name in enumerate(spec.utility)}
    for name in (name for name in rows if not rows[name].any()):
        raise InputError(
            f"No history in {table.source} goes on after choosing {name}, so its transitions and its utility "
            "are not identified. Drop the choice, or give the transitions through MODULE:FACTORY."
        )
    rules, fitted, notes = {}, 0.0, []
    for name, position in zip(spec.states, positions, strict=True):
        moves = Moves(state[:-1], position[:-1], position[1:])
        rules[name], log_likelihood, described = _estimate_rules(
            spec.transitions.get(name, "auto"), moves, rows
        )
        fitted += log_likelihood
        notes.append(f"Transitions of {name}, from the panel: {described}.")
    learned = {
        "spec": dataclasses.asdict(spec),
        "grids": {name: grid.tolist() for name, grid in grids.items()},
        "rules": rules,
        "starts": np.transpose(np.unique(state[histories.first], return_counts=True)).tolist(),
    }
    model = build(dynamics, learned)
    panel = locate(model, histories._replace(period=histories.period - spec.first_period), variables, action)
    return Data(model, panel, learned, fitted, tuple(notes))


def _estimate_rules(
    given: str | dict[str, str], moves: Moves, rows: dict[str, np.ndarray]
) -> tuple[dict[str, list[Rule]], float, str]:
    """Returns one variable's rules under each choice, their log-likelihood and their description.

    One rule for all choices makes the variable exogenous. `auto` takes that too, if BIC prefers it.
    """
    names = given if isinstance(given, dict) else {}
    apart = {choice: choose_rules(names.get(choice, "auto"), moves.take(rows[choice])) for choice in rows}
    if isinstance(given, str):
        pooled = choose_rules(given, moves.take(np.any(list(rows.values()), 0)))
        if given != "auto" or pooled[0].bic <= sum(chain[0].bic for chain in apart.values()):
            return (
                dict.fromkeys(rows, pooled),
                pooled[0].log_likelihood,
                f"{pooled[0].name} under every choice",
            )
    described = ", ".join(f"{chain[0].name} under {choice}" for choice, chain in apart.items())
    return apart, sum(chain[0].log_likelihood for chain in apart.values()), described


def _check_size(spec: Spec, sizes: list[int], successors: int = 1) -> None:
    states = math.prod(sizes)
    numbers = states * (3 * max(sizes) + len(spec.utility) * (6 * successors + 4 * len(spec.parameters)))
    check_memory(8 * numbers, f"A model with {states:,} states", "Use fewer state columns, or coarser bins.")


@dataclasses.dataclass(frozen=True)
class _LinearReward:
    """Equal for equal names, so that refitting a model compiles nothing."""

    names: tuple[str, ...]

    def __call__(self, theta: Mapping[str, Array], period: Array, state: State) -> Array:
        return state[_DESIGN] @ jnp.stack([theta[name] for name in self.names])


def _means(period: Array, state: State) -> dict[str, Array]:
    return {f"mean_{name}": values[:, None] for name, values in state.items() if name != _DESIGN}


def build(dynamics: Dynamics, learned: Any) -> Model:
    """The states are all combinations of the variables, which move independently given the state."""
    if learned is None:
        raise InputError("This model's transitions come from a panel: estimate it with --data first.")
    spec, grids = Spec(**learned["spec"]), learned["grids"]
    sizes = [len(grids[name]) for name in spec.states]
    _check_size(spec, sizes)
    positions = dict(zip(spec.states, np.indices(sizes).reshape(len(sizes), -1), strict=True))
    states, count = {name: np.array(grids[name])[positions[name]] for name in spec.states}, math.prod(sizes)

    next_state = np.zeros((count, len(spec.utility), 1), np.int32)
    probability = np.ones((count, len(spec.utility), 1))
    for name, size in zip(spec.states, sizes, strict=True):
        chains = [[Rule(*rule) for rule in learned["rules"][name][action]] for action in spec.utility]
        own = Sparse.from_dense(
            np.stack([next_positions(chain, positions[name], size) for chain in chains], 1)
        )
        _check_size(spec, sizes, next_state.shape[-1] * own.next_state.shape[-1])
        next_state = (size * next_state[..., None] + own.next_state[:, :, None]).reshape(
            count, len(chains), -1
        )
        probability = (probability[..., None] * own.probability[:, :, None]).reshape(next_state.shape)

    first, counts = np.transpose(learned["starts"])
    available = np.stack(
        [evaluate_term(spec.available.get(action, 1), states) != 0 for action in spec.utility], 1
    )
    mdp = MDP(
        Sparse(next_state, probability),
        np.bincount(first, counts / counts.sum(), count),
        *dynamics,
        available,
    )
    design = [
        [evaluate_term(terms.get(name, 0), states) for terms in spec.utility.values()]
        for name in spec.parameters
    ]
    return Model(
        mdp,
        _LinearReward(tuple(spec.parameters)),
        spec.parameters,
        states,
        tuple(spec.utility),
        features={_DESIGN: np.reshape(design, (-1, len(spec.utility), count)).T},
        statistics=_means,
    )
