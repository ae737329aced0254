"""Counterfactuals in a finite model, at its own parameters or at estimated ones."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxgac.errors import InputError
from jaxgac.score.prediction import Prediction, Trust
from jaxgac.tabular.engine import Engine
from jaxgac.tabular.fit import FADED, Z_95, Fit
from jaxgac.tabular.information import whitening
from jaxgac.tabular.model import Model
from jaxgac.tabular.models import FAMILIES, ModelSource, find_family, linear
from jaxgac.tabular.models.family import Dynamics

_STEP = 1e-5  # Of a standard error, for the delta method's derivatives.


def predict(
    fit: Fit | None,
    model: ModelSource | None,
    change: Mapping[str, Any],
    exact: bool,
    overrides: Mapping[str, Any],
) -> Prediction:
    """See `jaxgac.counterfactual`."""
    with jax.enable_x64():
        built = rebuild(fit, model, overrides)
        theta = built.vector(fit.parameters if fit else {}, built.theta)
        delta, engine = built.vector(change, np.zeros_like(theta)), Engine.of(built)

        def measure(theta: np.ndarray, *changes: np.ndarray) -> list[dict[str, Any]]:
            values = engine.solve(theta)
            return [engine.predict(theta, values, step, built.statistics, built.outcomes) for step in changes]

        def both(theta: np.ndarray) -> np.ndarray:
            return np.array(
                [list(_named(built, result).values()) for result in measure(theta, 0 * delta, delta)]
            )

        before, after = measure(theta, 0 * delta, delta)
        baseline, predicted = _named(built, before), _named(built, after)
        solved = _named(built, measure(theta + delta, 0 * delta)[0]) if exact else None
        if not np.isfinite([*predicted.values(), *(solved or {}).values()]).all():
            raise InputError(
                "This change is so large that the model's values are not finite. Make it smaller."
            )
        interval = change_interval = None
        notes: tuple[str, ...] = ()
        # A parameter whose effect has vanished sits on a boundary, where the others' errors take it as fixed.
        open_names = (
            [name for name, cause in fit.unidentified.items() if cause != FADED or name in change]
            if fit
            else []
        )
        if fit and (open_names or not fit.converged):
            fault = f"leaves {', '.join(open_names)} unidentified" if open_names else "has not converged"
            notes = (
                f"The estimate {fault}, so these figures rest on arbitrary values and have no intervals.",
            )
        elif fit:
            covariance, centre = np.array(fit.covariance), both(theta)
            axes = (covariance @ whitening(covariance)).T  # Their outer products sum to the covariance.
            slopes = (
                np.reshape([both(theta + _STEP * axis) - centre for axis in axes], (-1, *centre.shape))
                / _STEP
            )
            interval = _limits(list(baseline), centre[1], slopes[:, 1], shares_as_odds=True)
            change_interval = _limits(list(baseline), centre[1] - centre[0], slopes[:, 1] - slopes[:, 0])
    return Prediction(
        change={name: float(delta[list(built.parameters).index(name)]) for name in change},
        baseline=baseline,
        predicted=predicted,
        trust=Trust.of(after["moments"], after["kl"]),
        exact=solved,
        interval=interval,
        change_interval=change_interval,
        notes=notes,
    )


def rebuild(fit: Fit | None, model: ModelSource | None, overrides: Mapping[str, Any]) -> Model:
    if fit is None:
        assert model is not None
        family = find_family(model)[1]
        return family.build(family.dynamics.changed(overrides), None)
    if model is not None:
        name, family = find_family(model)
        if (name in FAMILIES or fit.model in FAMILIES) and name != fit.model:
            raise InputError(f"This estimate is of {fit.model}, not of {name}.")
        build = family.build
    elif fit.model in FAMILIES:
        build = FAMILIES[fit.model].build
    elif fit.learned is not None:
        build = linear.build
    else:  # Importing what someone else's file names would run their code.
        raise InputError(
            f"This estimate is of {fit.model}, which is code. Name that model again, with --model."
        )
    dynamics = Dynamics(fit.discount, fit.horizon).changed(overrides)
    try:
        built = build(dynamics, fit.learned)
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError) as error:
        raise InputError(f"The transitions in this estimate are damaged: {error!r}") from error
    if list(built.parameters) != list(fit.parameters):
        raise InputError(
            f"The estimate's parameters are {list(fit.parameters)}, not {list(built.parameters)}."
        )
    return built


def _named(model: Model, result: dict[str, Any]) -> dict[str, float]:
    shares = {f"{action}_share": share for action, share in zip(model.actions, result["shares"], strict=True)}
    named = result["outcomes"] | shares | result["statistics"] | {"mean_value": result["value"]}
    return {name: float(value) for name, value in named.items()}


def _limits(
    names: list[str], centre: np.ndarray, slopes: np.ndarray, shares_as_odds: bool = False
) -> dict[str, tuple[float, float]]:
    """The delta method. `slopes` is [axes, statistics]. Shares go by log-odds, which keeps them in (0, 1)."""
    limits = {}
    for name, value, margin in zip(names, centre, Z_95 * np.linalg.norm(slopes, axis=0), strict=True):
        if shares_as_odds and name.endswith("_share") and 0 < value < 1:
            log_odds = np.log(value / (1 - value)) + np.array([-margin, margin]) / (value * (1 - value))
            low, high = np.exp(-np.logaddexp(0, -log_odds))
        else:
            low, high = value - margin, value + margin
        limits[name] = float(low), float(high)
    return limits
