"""Keane and Wolpin's (1997) model of career choice, with logit shocks.

Rewards and parameter values are those of respy's `kw_97_extended`. Its normal shocks are replaced by extreme
value ones with a scale of 10,000 dollars, so results are not the article's.
"""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from jaxgac.errors import InputError
from jaxgac.machine import check_memory
from jaxgac.tables import TableSource, read_table
from jaxgac.tabular.mdp import MDP, Sparse
from jaxgac.tabular.model import Model, State
from jaxgac.tabular.models.family import Data, Dynamics, Family
from jaxgac.tabular.panel import locate, read_histories
from jaxgac.types import Array

ACTIONS = ("white_collar", "blue_collar", "military", "school", "home")
WHITE, BLUE, MILITARY, SCHOOL, HOME = range(5)
VARIABLES = ("exp_white_collar", "exp_blue_collar", "exp_military", "schooling", "last_choice", "type")
FIRST_AGE, MAX_SCHOOLING, TYPES = 16, 20, 4
# No reward tells a year in the military from a year at home, so both are remembered as HOME.
_REMEMBERED = np.array([WHITE, BLUE, HOME, SCHOOL, HOME], np.int16)

# Schooling at 16: its probability, and the logits of having been at school and elsewhere the year before.
_AT_16 = {
    7: (0.0095, -np.inf, 0.0),
    8: (0.0422, -1.758, -0.1892),
    9: (0.2018, -0.2123, -1.6539),
    10: (0.6715, -0.0231, -3.781),
    11: (0.0750, -0.0097, -4.6356),
}
_TYPE_LOGITS = {"up to 9 years": (0, 1.3979, 2.114, 1.9514), "10 or more": (0, -0.0034, 0.466, -0.389)}

# Wage blocks are in log dollars, and the others in dollars.
_BLOCKS: dict[str, dict[str, float]] = {
    "wage_white_collar": {
        "constant": 8.937,
        "exp_school": 0.07,
        "exp_white_collar": 0.027,
        "exp_white_collar_square": -0.0429,
        "exp_blue_collar": 0.0225,
        "exp_military": 0.0131,
        "hs_graduate": -0.0036,
        "co_graduate": 0.0023,
        "period": 0.0102,
        "is_minor": -0.15,
        "any_exp_white_collar": 0.1885,
        "work_white_collar_lagged": 0.3054,
        "type_1": -0.0872,
        "type_2": -0.6091,
        "type_3": -0.52,
    },
    "nonpec_white_collar": {
        "constant": -2543,
        "not_exp_white_collar_lagged": -1182,
        "not_any_exp_white_collar": -2759,
    },
    "wage_blue_collar": {
        "constant": 8.8811,
        "exp_school": 0.024,
        "exp_white_collar": 0.0191,
        "exp_blue_collar": 0.0464,
        "exp_blue_collar_square": -0.0759,
        "exp_military": 0.0174,
        "hs_graduate": 0.0058,
        "co_graduate": 0.0058,
        "period": 0.0114,
        "is_minor": 0.1433,
        "any_exp_blue_collar": 0.202,
        "work_blue_collar_lagged": 0.0964,
        "type_1": 0.305,
        "type_2": -0.2118,
        "type_3": -0.0547,
    },
    "nonpec_blue_collar": {
        "constant": -3157,
        "not_exp_blue_collar_lagged": -1647,
        "not_any_exp_blue_collar": -494,
    },
    "wage_military": {
        "constant": 8.54,
        "exp_school": 0.0582,
        "exp_military": 0.0454,
        "exp_military_square": -0.0479,
        "any_exp_military": 0.0753,
        "period": 0.0106,
        "is_minor": -0.2539,
    },
    "nonpec_military": {
        "not_any_exp_military": -560,
    },
    "nonpec_school": {
        "constant": 11031,
        "returns_to_high_school": -23283,
        "returns_to_college": -10700,
        "period": -1502,
        "is_minor": 3632,
        "hs_graduate": -4168,
        "co_graduate": -7030,
        "type_1": -5364,
        "type_2": -8900,
        "type_3": -1469,
    },
    "nonpec_home": {
        "constant": 20242,
        "is_young_adult": -1027,
        "is_adult": -1807,
        "type_1": -2135,
        "type_2": -14678,
        "type_3": -2912,
    },
    "common": {
        "hs_graduate": 804,
        "co_graduate": 2005,
        "military_dropout": -1525,
    },
}
PARAMETERS = {f"{block}.{name}": value for block, values in _BLOCKS.items() for name, value in values.items()}


def _covariates(period: Array, state: State) -> dict[str, Array]:
    schooling, last = state["schooling"], state["last_choice"]
    covariates = {
        "constant": jnp.ones_like(period),
        "period": period,
        "is_minor": period < 2,
        "is_young_adult": (period >= 2) & (period <= 4),
        "is_adult": period >= 5,
        "exp_school": schooling,
        "hs_graduate": schooling >= 12,
        "co_graduate": schooling >= 16,
        "returns_to_high_school": (last != SCHOOL) & (schooling < 12),
        "returns_to_college": (last != SCHOOL) & (schooling >= 12),
        "military_dropout": state["exp_military"] == 1,
        **{f"type_{kind}": state["type"] == kind for kind in range(1, TYPES)},
    }
    for index, job in enumerate(ACTIONS[:SCHOOL]):
        years = state[f"exp_{job}"]
        covariates |= {
            f"exp_{job}": years,
            f"exp_{job}_square": years**2 / 100,
            f"any_exp_{job}": years > 0,
            f"not_any_exp_{job}": years == 0,
            f"work_{job}_lagged": last == index,
            f"not_exp_{job}_lagged": (years > 0) & (last != index),
        }
    return covariates


def _reward(theta: Mapping[str, Array], period: Array, state: State) -> Array:
    covariates = _covariates(period, state)
    # One matrix product gives three log wages and five other rewards, and its transpose the whole gradient.
    columns = [f"wage_{job}" for job in ACTIONS[:SCHOOL]] + [f"nonpec_{action}" for action in ACTIONS]
    entries = []
    for index, (block, name) in enumerate(name.split(".") for name in PARAMETERS):
        exempt = "nonpec_military" if name == "military_dropout" else None
        paid = [column for column in columns[SCHOOL:] if column != exempt] if block == "common" else [block]
        entries += [(list(covariates).index(name), columns.index(column), index) for column in paid]
    rows, targets, sources = np.transpose(entries)
    values = jnp.stack([theta[name] for name in PARAMETERS])[sources]
    weights = jnp.zeros((len(covariates), len(columns))).at[rows, targets].add(values)
    sums = jnp.stack(list(covariates.values()), 1, dtype=float) @ weights
    return sums[:, SCHOOL:] + jnp.pad(jnp.exp(sums[:, :SCHOOL]), ((0, 0), (0, len(ACTIONS) - SCHOOL)))


def _outcomes(period: Array, state: State) -> dict[str, Array]:
    schooling = state["schooling"][:, None] + (np.arange(len(ACTIONS)) == SCHOOL)
    return {"college_share": schooling >= 13, "final_schooling": schooling}


def _softmax(logits: tuple[float, ...]) -> np.ndarray:
    return np.exp(logits) / np.exp(logits).sum()


def _successors(careers: np.ndarray) -> np.ndarray:
    """Takes [N, 5] careers (three experiences, schooling, last choice) to [N, A, 5]."""
    after = careers[:, None] + np.eye(len(ACTIONS), dtype=np.int16)
    after[..., SCHOOL], after[..., -1] = np.minimum(after[..., SCHOOL], MAX_SCHOOLING), _REMEMBERED
    return after


def build(dynamics: Dynamics, learned: None = None) -> Model:
    if (horizon := dynamics.horizon) is None:
        raise InputError("keane_wolpin needs a finite horizon.")
    most = 16 * (MAX_SCHOOLING - 6) * (horizon + 3) ** 3 / 6  # States in the last period, at most.
    check_memory(most * (200 + 4 * horizon), f"keane_wolpin at horizon {horizon}", "Shorten the horizon.")
    first, initial = [], []
    for schooling, (share, *logits) in _AT_16.items():
        types = _softmax(_TYPE_LOGITS["up to 9 years" if schooling <= 9 else "10 or more"])
        for last, chance in zip((SCHOOL, HOME), _softmax(tuple(logits)), strict=True):
            if chance:
                first.append((0, 0, 0, schooling, last))
                initial.append(share * chance * types)

    # A year at home delays any career, so each period's states include the last one's. Number them as found.
    numbers = np.full((horizon + 1,) * 3 + (MAX_SCHOOLING + 1, len(ACTIONS)), -1, np.int32)
    found: list[np.ndarray] = []
    new = np.array(first, np.int16)
    for _ in range(horizon):
        numbers[tuple(new.T)] = sum(map(len, found)) + np.arange(len(new))
        found.append(new)
        allowed = (new[:, SCHOOL, None] < MAX_SCHOOLING) | (np.arange(len(ACTIONS)) != SCHOOL)
        places = np.unique(np.ravel_multi_index(tuple(_successors(new)[allowed].T), numbers.shape))
        new = np.transpose(np.unravel_index(places[numbers.flat[places] < 0], numbers.shape)).astype(np.int16)
    careers = np.concatenate(found)
    following = np.maximum(numbers[tuple(np.moveaxis(_successors(careers), -1, 0))], 0)

    kinds = np.tile(np.arange(TYPES, dtype=np.int16), len(careers))
    states = dict(zip(VARIABLES, (*np.repeat(careers.T, TYPES, 1), kinds), strict=True))
    next_state = (TYPES * np.repeat(following, TYPES, 0) + kinds[:, None])[..., None]
    mdp = MDP(
        Sparse(next_state, np.broadcast_to(1.0, next_state.shape)),
        initial=np.pad(np.ravel(initial), (0, len(kinds) - np.size(initial))),
        discount=dynamics.discount,
        horizon=horizon,
        available=(states["schooling"][:, None] < MAX_SCHOOLING) | (np.arange(len(ACTIONS)) != SCHOOL),
    )
    reach = (TYPES * np.cumsum([len(part) for part in found])).tolist()
    return Model(mdp, _reward, PARAMETERS, states, ACTIONS, 10_000.0, "type", outcomes=_outcomes, reach=reach)


def read(source: TableSource, dynamics: Dynamics) -> Data:
    """A history begins at age 15 or before. Those rows supply only the choice before the model's first."""
    table = read_table(source, ("person_id", "age", "schooling", "choice"), optional=("type",))
    histories = read_histories(table, "person_id", "age")
    table, period = histories.table, histories.period - FIRST_AGE
    if (late := histories.first & (period >= 0)).any():
        age = histories.period[late.argmax()]
        table.refuse(
            late.argmax(), f"a history must begin at age {FIRST_AGE - 1}, but this one begins at {age}."
        )
    action = table.choices("choice", [[name] for name in ACTIONS])
    worked = (action[:, None] == np.arange(SCHOOL)) & (period >= 0)[:, None]
    years = worked.cumsum(0) - worked
    years -= years[histories.first][histories.first.cumsum() - 1]
    columns = [*years.T, table.integers("schooling"), _REMEMBERED[np.roll(action, 1)]]
    columns += [table.integers("type")] if "type" in table.columns else []

    model = build(dynamics)
    horizon = model.mdp.horizon or 0
    used, past = (period >= 0) & (period < horizon), np.sum(period >= horizon)
    if not used.any():
        table.refuse(0, f"no history goes on to age {FIRST_AGE}, where the model begins.")
    variables = {name: values[used] for name, values in zip(VARIABLES, columns, strict=False)}
    panel = locate(model, histories._replace(period=period).take(used), variables, action[used])
    note = f"{past:,} rows from age {FIRST_AGE + horizon} on lie past the horizon, and were left out."
    return Data(model, panel, notes=(note,) if past else ())


FAMILY = Family(Dynamics(discount=0.9363, horizon=10), build, read, people=5_000)
