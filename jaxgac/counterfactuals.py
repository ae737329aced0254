"""`counterfactual`: what behaviour would be under another reward, for a model, an estimate or a run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxgac.errors import InputError
from jaxgac.score.prediction import Prediction
from jaxgac.tabular.counterfactuals import predict
from jaxgac.tabular.fit import FIT_FILE, Fit, load_fit
from jaxgac.tabular.models import ModelSource

if TYPE_CHECKING:
    from jaxgac.training.run import Run


def counterfactual(
    source: "Fit | Run | str | os.PathLike | None" = None,
    change: Mapping[str, Any] | None = None,
    *,
    model: ModelSource | None = None,
    exact: bool = False,
    overrides: Mapping[str, Any] | None = None,
    episodes: int = 64,
    task: str | None = None,
) -> Prediction:
    """Predicts from Bellman scores, with no new solve, what adding `change` to the parameters would do.

    Args:
        source: a result of `estimate`, a trained GAC run, or the folder of either.
        change: the amount to add to each named parameter.
        model: without a `source`, the model to use at its own parameters. An estimate of a model that is
            code needs that model named again here.
        exact: whether to solve the changed model too. Finite models only.
        overrides: `discount` and `horizon`. Finite models only.
        episodes: how many to play with each policy. The first set also fits the scores. Runs only.
        task: a run's own `MODULE:FACTORY`, named again.
    """
    if not change:
        raise InputError("Name a change, as --change=PARAMETER=DELTA.")
    if source is None and model is None:
        raise InputError("Name the folder of an estimate or a run, or a model with --model.")
    if isinstance(source, str | os.PathLike) and (Path(source).expanduser() / FIT_FILE).is_file():
        source = load_fit(source)
    if source is None or isinstance(source, Fit):
        return predict(source, model, change, exact, overrides or {})

    from jaxgac.training import reweighting, run  # MuJoCo, Flax and Orbax take seconds to import.

    trained = source if isinstance(source, run.Run) else run.load(source)
    if exact or overrides or model is not None:
        raise InputError(
            "--exact, --set and --model are for finite models. A trained run has no exact solution: "
            "its policy is only reweighted."
        )
    return reweighting.predict(trained, change, episodes, task)
