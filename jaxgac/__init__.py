"""Inverse reinforcement learning with Bellman scores, in JAX.

The names below are imported on first use, so that `import jaxgac` is instant and leaves JAX alone.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxgac.errors import InputError, TrainingError

if TYPE_CHECKING:
    from jaxgac.counterfactuals import counterfactual
    from jaxgac.data.demos import Demonstrations
    from jaxgac.data.loading import load_demos
    from jaxgac.envs import make_env
    from jaxgac.outputs.export import export
    from jaxgac.outputs.report import report
    from jaxgac.outputs.video import save_video
    from jaxgac.outputs.wrappers import with_reward
    from jaxgac.tabular.estimation import estimate
    from jaxgac.training.evaluation import record
    from jaxgac.training.inspection import inspect_demos
    from jaxgac.training.offline import learn_scores
    from jaxgac.training.presets import load_settings
    from jaxgac.training.run import Run, load
    from jaxgac.training.sweep import sweep
    from jaxgac.training.trainer import train, train_seeds

__version__ = "0.1.0"
__all__ = [
    "Demonstrations",
    "InputError",
    "Run",
    "TrainingError",
    "counterfactual",
    "estimate",
    "export",
    "inspect_demos",
    "learn_scores",
    "load",
    "load_demos",
    "load_settings",
    "make_env",
    "record",
    "report",
    "save_video",
    "sweep",
    "train",
    "train_seeds",
    "with_reward",
]

_HOMES = {
    "Demonstrations": "data.demos",
    "Run": "training.run",
    "counterfactual": "counterfactuals",
    "estimate": "tabular.estimation",
    "export": "outputs.export",
    "inspect_demos": "training.inspection",
    "learn_scores": "training.offline",
    "load": "training.run",
    "load_demos": "data.loading",
    "load_settings": "training.presets",
    "make_env": "envs",
    "record": "training.evaluation",
    "report": "outputs.report",
    "save_video": "outputs.video",
    "sweep": "training.sweep",
    "train": "training.trainer",
    "train_seeds": "training.trainer",
    "with_reward": "outputs.wrappers",
}
_PACKAGES = ("agents", "envs", "rewards", "score", "tabular")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"jaxgac.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxgac.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxgac' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
