"""What `--model` names: a way to build a model, and to read a panel for it."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxgac.errors import check_name, check_range, number
from jaxgac.tables import TableSource
from jaxgac.tabular.mdp import MAX_HORIZON
from jaxgac.tabular.model import Model
from jaxgac.tabular.panel import Panel


class Dynamics(NamedTuple):
    """The settings that every model has."""

    discount: float
    horizon: int | None

    def changed(self, overrides: Mapping[str, Any]) -> "Dynamics":
        """Applies overrides, which may be text."""
        for name in overrides:
            check_name("setting", name, self._fields)
        horizon = overrides.get("horizon", self.horizon)
        if str(horizon).lower() in ("none", "inf"):
            horizon = None
        else:
            horizon = int(horizon) if str(horizon).isdecimal() else horizon
            check_range("horizon", horizon, 1, MAX_HORIZON)
        return Dynamics(number("discount", overrides.get("discount", self.discount)), horizon)


@dataclasses.dataclass(frozen=True)
class Data:
    """A panel, and the model that goes with it."""

    model: Model
    panel: Panel
    learned: Any = None  # What `build` needs to make this model again without the panel, as JSON values.
    transition_log_likelihood: float = 0.0  # Where the transitions were estimated from the panel.
    notes: tuple[str, ...] = ()


class Family(NamedTuple):
    """A model at any discount and horizon, with or without a panel.

    Attributes:
        dynamics: the default discount and horizon.
        build: `(dynamics, learned) -> model`, where `learned` is from `Data`, or None without a panel.
        read: `(source, dynamics) -> data`.
        people: the size of a simulated panel.
        periods: the length of its histories, if there is no horizon.
        data: the panel to read when none is given.
    """

    dynamics: Dynamics
    build: Callable[[Dynamics, Any], Model]
    read: Callable[[TableSource, Dynamics], Data]
    people: int = 1_000
    periods: int = 100
    data: TableSource | None = None
