"""`estimate`: from a model and a panel of choices to a coefficient table."""

import os
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxgac.errors import InputError, check_name, check_range
from jaxgac.tables import TableSource
from jaxgac.tabular.engine import Engine
from jaxgac.tabular.fit import FADED, Fit, check_destination
from jaxgac.tabular.information import faded_parameters, flat_parameters, runaway_parameters
from jaxgac.tabular.likelihood import Likelihood, Point
from jaxgac.tabular.mle import Optimum, maximize
from jaxgac.tabular.models import ModelSource, find_family
from jaxgac.tabular.models.family import Data, Dynamics, Family
from jaxgac.tabular.msm import match_moments
from jaxgac.tabular.simulation import simulate_panel


def estimate(
    model: ModelSource,
    data: TableSource | None = None,
    *,
    method: str = "mle",
    fix: Mapping[str, Any] | None = None,
    start: Mapping[str, Any] | None = None,
    cluster: bool = False,
    overrides: Mapping[str, Any] | None = None,
    people: int | None = None,
    seed: int = 0,
    max_iterations: int = 5_000,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
) -> Fit:
    """Estimates a model's reward parameters from choices.

    Args:
        model: `rust_bus`, `keane_wolpin`, a TOML file, `MODULE:FACTORY`, or a `tabular.Model`.
        data: a DataFrame, or a CSV, Parquet or Stata file. Without it, a panel is simulated from the model.
        method: `mle` for maximum likelihood, or `msm` for simulated moments.
        fix: parameters to hold at these values.
        start: start values, in place of the model's own.
        cluster: whether to cluster standard errors by person.
        overrides: `discount` and `horizon`, in place of the model's own.
        people: the size of a simulated panel.
        seed: of a simulated panel, and of the simulations of `msm`.
        max_iterations: of the optimiser.
        out: a folder in which to save the result.
        overwrite: whether an earlier result there may be replaced.
    """
    check_name("method", method, ("mle", "msm"))
    check_range("seed", seed, 0, 2**32 - 1)
    check_range("max_iterations", max_iterations, 0, 10**6)
    if out is not None:
        check_destination(out, overwrite)
    with jax.enable_x64():
        name, family = find_family(model)
        dynamics, source = family.dynamics.changed(overrides or {}), family.data if data is None else data
        if source is not None and people is not None:
            raise InputError("people sets the size of a simulated panel, so it cannot go with data.")
        read = _simulated(family, dynamics, people, seed) if source is None else family.read(source, dynamics)
        names, histories = list(read.model.parameters), len(read.panel.prior)
        theta = read.model.vector({**(start or {}), **(fix or {})}, read.model.theta)
        free = np.array([name not in (fix or {}) for name in names])
        if (cluster or method == "msm") and histories <= free.sum():
            raise InputError(
                f"Errors clustered by person need more histories than parameters, not {histories}."
            )

        likelihood = Likelihood(Engine.of(read.model), read.panel)
        first = likelihood.at(theta)
        if not (np.isfinite(start_value := likelihood.value(first)) and np.isfinite(first.scores).all()):
            raise InputError(
                "The likelihood or its gradient is not finite at the start values. Choose others."
            )
        if method == "mle":
            optimum = maximize(likelihood, first, free, max_iterations, cluster)
        else:
            optimum = match_moments(read.model, likelihood, theta, free, max_iterations, seed)

    point, unidentified = optimum.point, _unidentified(likelihood, first, optimum, names, free)
    errors, value = np.sqrt(np.diag(optimum.covariance)).tolist(), likelihood.value(point)
    shares = [
        x.sum(0) / len(read.panel.action)
        for x in (likelihood.counts(point), likelihood.expected_counts(point))
    ]
    fit = Fit(
        model=name,
        data=None
        if source is None
        else str(source)
        if isinstance(source, str | os.PathLike)
        else "a DataFrame",
        method=method,
        errors="clustered by person" if cluster or method == "msm" else "outer product of scores (BHHH)",
        discount=dynamics.discount,
        horizon=dynamics.horizon,
        people=histories,
        observations=len(read.panel.action),
        parameters=dict(zip(names, point.theta.tolist(), strict=True)),
        standard_errors={
            name: error if is_free and name not in unidentified else None
            for name, error, is_free in zip(names, errors, free, strict=True)
        },
        log_likelihood=value + read.transition_log_likelihood,
        choice_log_likelihood=value,
        start_log_likelihood=start_value + read.transition_log_likelihood,
        converged=optimum.converged,
        iterations=optimum.iterations,
        fixed=list(fix or {}),
        unidentified=unidentified,
        choice_shares={
            action: {"observed": float(observed), "predicted": float(predicted)}
            for action, observed, predicted in zip(read.model.actions, *shares, strict=True)
        },
        notes=[*read.notes, *_warnings(optimum, unidentified, read.model.actions, shares[0])],
        covariance=optimum.covariance.tolist(),
        learned=read.learned,
    )
    if out is not None:
        fit.save(out, overwrite=overwrite)
    return fit


def _simulated(family: Family, dynamics: Dynamics, people: int | None, seed: int) -> Data:
    people = family.people if people is None else people
    model = family.build(dynamics, None)
    note = (
        f"No data were given, so this panel was simulated from the model at its own parameters (seed {seed})."
    )
    return Data(model, simulate_panel(model, Engine.of(model), people, family.periods, seed), notes=(note,))


def _unidentified(
    likelihood: Likelihood, first: Point, optimum: Optimum, names: list[str], free: np.ndarray
) -> dict[str, str]:
    point, both = optimum.point, np.outer(free, free)
    expected, even = likelihood.expected_information(point) * both, likelihood.even_information(point) * both
    causes = {
        FADED: faded_parameters(first.scores, point.scores),
        "a change can leave every choice probability as it is. Fix one, or drop it": flat_parameters(even),
        "the fit improves without end as some probabilities go to 0 or 1": runaway_parameters(expected, even),
        "this sample has too little information": flat_parameters(optimum.curvature * both),
    }
    return {
        name: next(cause for cause, marked in causes.items() if marked[index])
        for index, name in enumerate(names)
        if free[index] and any(marked[index] for marked in causes.values())
    }


def _warnings(optimum: Optimum, unidentified: dict[str, str], actions: Any, shares: np.ndarray) -> list[str]:
    notes = [
        f"No one in the panel chooses {name}."
        for name, share in zip(actions, shares, strict=True)
        if not share
    ]
    notes += [f"{name} is not identified: {cause}." for name, cause in unidentified.items()]
    if not optimum.converged:
        notes.append(
            f"The optimiser has not converged after {optimum.iterations} iterations, so these are not final "
            "estimates. Allow more iterations, give other start values, or fix weakly identified parameters."
        )
    return notes
