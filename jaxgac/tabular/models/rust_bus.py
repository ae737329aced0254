"""Rust's (1987) model of bus engine replacement, with a linear maintenance cost and 90 bins of mileage."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np

from jaxgac.tables import TableSource, read_table
from jaxgac.tabular.mdp import MDP, Sparse
from jaxgac.tabular.model import Model, State
from jaxgac.tabular.models.family import Data, Dynamics, Family
from jaxgac.tabular.panel import Panel, check_periods, read_histories
from jaxgac.types import Array

BINS = 90
ACTIONS = ("keep", "replace")
# The estimates for group 4 in Rust's Table IX.
PARAMETERS = {"RC": 10.0750, "theta11": 2.2930}
_MOVES = {"p0": 0.3919, "p1": 0.5953, "p2": 0.0128}


def _reward(theta: Mapping[str, Array], period: Array, state: State) -> Array:
    upkeep = 0.001 * theta["theta11"] * state["state"]
    return -jnp.stack([upkeep, jnp.full_like(upkeep, theta["RC"])], 1)


def _statistics(period: Array, state: State) -> dict[str, Array]:
    return {"mean_state": state["state"][:, None]}


def build(dynamics: Dynamics, learned: Mapping[str, float] | None = None) -> Model:
    """`learned` holds the probabilities of moving on by 0, 1, 2... bins in a month."""
    moves = np.array(list((learned or _MOVES).values()))
    origin = np.stack([np.arange(BINS), np.zeros(BINS, int)], 1)
    next_state = np.minimum(origin[..., None] + np.arange(len(moves)), BINS - 1)
    mdp = MDP(Sparse(next_state, np.broadcast_to(moves, next_state.shape)), np.arange(BINS) == 0, *dynamics)
    return Model(mdp, _reward, PARAMETERS, actions=ACTIONS, statistics=_statistics)


def read(source: TableSource, dynamics: Dynamics) -> Data:
    """As in Rust, a bus's first month is left out, and the month after a replacement counts one more bin."""
    histories = read_histories(
        read_table(source, ("bus_id", "period", "state", "decision")), "bus_id", "period"
    )
    table, used = histories.table, ~histories.first
    state, action = table.integers("state"), table.choices("decision", list(enumerate(ACTIONS)))
    if (outside := (state < 0) | (state >= BINS)).any():
        table.refuse(
            outside.argmax(), f"state is {state[outside.argmax()]}, outside the bins 0 to {BINS - 1}."
        )
    if not used.any():
        table.refuse(0, "no bus has a second month, and each one's first is left out.")
    before = np.where(np.roll(action, 1), -1, np.roll(state, 1))
    if (fell := used & (state < before)).any():
        row = fell.argmax()
        table.refuse(row, f"state falls from {before[row]} to {state[row]} without a replacement.")

    # In the last bin the mileage goes on unseen, so those months say nothing of how far a bus moves.
    counts = np.bincount((state - before)[used & (before < BINS - 1)], minlength=len(_MOVES))
    moves = counts / counts.sum() if counts.any() else np.array(list(_MOVES.values()))
    learned = {f"p{bins}": float(share) for bins, share in enumerate(moves)}
    model, period = build(dynamics, learned), check_periods(histories, dynamics.horizon)
    person = np.cumsum(np.roll(histories.first, 1)[used]) - 1
    panel = Panel(person, period[used], state[used, None], action[used], np.ones((person[-1] + 1, 1)))
    shares = ", ".join(f"{name} = {share:.4f}" for name, share in learned.items())
    note = f"The chances of moving on by 0, 1, 2... bins in a month are the panel's frequencies: {shares}."
    return Data(model, panel, learned, float(counts[counts > 0] @ np.log(moves[counts > 0])), (note,))


FAMILY = Family(Dynamics(discount=0.9999, horizon=None), build, read, people=200, periods=120)
