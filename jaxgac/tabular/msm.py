"""The method of simulated moments: the baseline that Kim and Ermon compare with.

The moments are each person's sums of `1[choice] * z`. `z` is a constant or comes from the period or an
observed state variable: an indicator of each value where there are few, and otherwise the variable and its
square. Every person is simulated several times, from their own first state and for as long, with fixed
random numbers.
"""

import numpy as np

from jaxgac.tabular.engine import Cells
from jaxgac.tabular.information import whitening
from jaxgac.tabular.likelihood import Likelihood
from jaxgac.tabular.mle import Optimum
from jaxgac.tabular.model import Model
from jaxgac.tabular.panel import Panel
from jaxgac.tabular.simulation import continue_histories, draw, shown_variables

_COPIES = 10  # Simulated histories for each real one.
_FEW_VALUES = 16
_DAMPINGS = (0, 0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5)
_LARGEST_SHIFT = 3  # Of any log-probability, in one step.


class _Moments:
    def __init__(self, model: Model, panel: Panel) -> None:
        self._model = model
        self._scales = [(x.mean(), x.std() or 1, np.unique(x)) for x in self._variables(panel)]

    def _variables(self, panel: Panel) -> list[np.ndarray]:
        return [panel.period, *shown_variables(self._model, panel).values()]

    def __call__(self, panel: Panel) -> np.ndarray:
        """Returns [people, moments]."""
        columns = [np.ones(len(panel.action))]
        for x, (mean, std, values) in zip(self._variables(panel), self._scales, strict=True):
            z = (x - mean) / std
            columns += [x == value for value in values[1:]] if len(values) <= _FEW_VALUES else [z, z**2]
        stacked, starts = np.stack(columns, 1), panel.starts
        actions = range(len(self._model.actions))
        return np.hstack([np.add.reduceat(stacked * (panel.action == a)[:, None], starts) for a in actions])


def match_moments(
    model: Model, likelihood: Likelihood, theta: np.ndarray, free: np.ndarray, max_iterations: int, seed: int
) -> Optimum:
    """Damped Gauss-Newton steps on the gap between simulated and real moments.

    The moments' Jacobian is their covariance with the simulated histories' scores, so it needs no more
    simulations. Its errors are always clustered by person.
    """
    engine, panel = likelihood.engine, likelihood.panel
    moments, starts = _Moments(model, panel), np.tile(panel.starts, _COPIES)
    observed, lengths = moments(panel), np.tile(np.bincount(panel.person), _COPIES)
    people, spread = len(observed), observed.std(0)
    # Diagonal weights: the full optimal ones are biased in small samples.
    weights = np.sqrt(people) / np.where(spread > 0, spread, np.inf)

    def simulate(theta: np.ndarray) -> tuple[Panel, np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, 1])
        kind = draw(rng, np.tile(panel.prior, (_COPIES, 1)))
        simulated = continue_histories(
            engine, theta, Cells(panel.period[starts], panel.states[starts, kind]), lengths, rng
        )
        found = moments(simulated).reshape(_COPIES, people, -1)
        return simulated, found, weights * (observed.mean(0) - found.mean((0, 1)))

    (simulated, found, gap), iterations, stalled = simulate(theta), 0, False
    while True:
        complete = Likelihood(engine, simulated)
        scores = complete.person_scores(point := complete.at(theta)) * free
        deviations = (found - found.mean(0)).reshape(len(scores), -1) * weights
        jacobian = deviations.T @ scores / (people * (_COPIES - 1))
        if stalled or iterations >= max_iterations:
            break
        iterations += 1
        # Damping by the scores of all actions, chosen or not, keeps a step's change of policy small.
        curvature = jacobian.T @ jacobian
        damper = complete.even_information(point) * np.outer(free, free) / _COPIES
        gain = 0.0
        for damping in _DAMPINGS:
            basis = whitening(curvature + damping * damper)
            step = basis @ (basis.T @ (jacobian.T @ gap))
            if np.abs(point.scores @ step).max() > _LARGEST_SHIFT and damping != _DAMPINGS[-1]:
                continue
            trial = simulate(theta + step)
            if (gain := gap @ gap - trial[2] @ trial[2]) > 0:
                theta, (simulated, found, gap) = theta + step, trial
                break
        stalled = not gain > 0.01 * free.sum()  # A tenth of a standard error in each parameter.

    basis = whitening(jacobian.T @ jacobian)
    # A search that stalls far from the minimum has not converged: a step could still close much of the gap.
    closable = np.square(basis.T @ jacobian.T @ gap).sum()
    converged = stalled and closable < max(4 * free.sum(), gap @ gap / 10)
    residuals = weights * (observed - found.mean(0))
    influence = (residuals - residuals.mean(0)) @ jacobian @ basis @ basis.T / people
    return Optimum(
        likelihood.at(theta), bool(converged), iterations, influence.T @ influence, jacobian.T @ jacobian
    )
