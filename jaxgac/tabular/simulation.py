"""Drawing histories from a model."""

import jax
import numpy as np
import pandas as pd

from jaxgac.errors import check_range
from jaxgac.machine import check_memory
from jaxgac.tabular.engine import Cells, Engine
from jaxgac.tabular.model import Model
from jaxgac.tabular.panel import Panel, type_candidates


def draw(rng: np.random.Generator, probabilities: np.ndarray) -> np.ndarray:
    """One index for each row. A seed's draws change only a little when the probabilities do."""
    totals = probabilities.cumsum(1)
    return (rng.random((len(totals), 1)) * totals[:, -1:] >= totals).sum(1)


def continue_histories(
    engine: Engine, theta: np.ndarray, first: Cells, lengths: np.ndarray, rng: np.random.Generator
) -> Panel:
    """Simulates one history from each of the `first` cells, with the types in view."""
    values, moves, horizon = engine.solve(theta), engine.mdp.transitions, engine.mdp.horizon
    next_state, probability = np.asarray(moves.next_state), np.asarray(moves.probability)
    cells, rows = first, []
    for _ in range(lengths.max()):
        action = draw(rng, np.asarray(engine.decide(theta, values, cells).policy))
        rows.append((*cells, action))
        state = next_state[cells.state, action, draw(rng, probability[cells.state, action])]
        going = cells.period + 1 < horizon if horizon else True
        cells = Cells(cells.period + going * bool(horizon), np.where(going, state, cells.state))
    kept = np.arange(lengths.max()) < lengths[:, None]
    period, state, action = np.transpose(rows, (1, 2, 0))[:, kept]
    return Panel(np.nonzero(kept)[0], period, state[:, None], action, np.ones((len(lengths), 1)))


def simulate_panel(model: Model, engine: Engine, people: int, periods: int, seed: int) -> Panel:
    """Simulates at the model's own parameters, from its initial distribution. Hidden types stay hidden."""
    for name, count in (("people", people), ("periods", periods)):
        check_range(name, count, 1, 10**8)
    periods = model.mdp.horizon or periods
    check_memory(480.0 * people * periods, "The simulated panel", "Ask for fewer people.")
    rng, initial = np.random.default_rng(seed), model.mdp.initial
    first = Cells(np.zeros(people, int), rng.choice(len(initial), people, p=initial / initial.sum()))
    panel = continue_histories(engine, model.theta, first, np.full(people, periods), rng)
    if model.hidden is None:
        return panel
    states = type_candidates(model, shown_variables(model, panel))
    prior = initial[states[panel.starts]]
    return panel._replace(states=states, prior=prior / prior.sum(1, keepdims=True))


def simulate(model: Model, people: int, periods: int = 100, seed: int = 0) -> pd.DataFrame:
    """Returns a panel with the columns that `estimate` reads for this `Model`, less any hidden type.

    Histories last `periods` where the model has no horizon.
    """
    with jax.enable_x64():
        panel = simulate_panel(model, Engine.of(model), people, periods, seed)
    return pd.DataFrame(
        {
            "person": panel.person,
            "period": np.arange(len(panel.person)) - panel.starts[panel.person],
            **shown_variables(model, panel),
            "choice": np.array(model.actions)[panel.action],
        }
    )


def shown_variables(model: Model, panel: Panel) -> dict[str, np.ndarray]:
    return {name: values[panel.states[:, 0]] for name, values in model.states.items() if name != model.hidden}
