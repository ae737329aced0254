"""A first-order prediction of behaviour under another reward, and how far to trust it."""

import dataclasses
import math
from collections.abc import Sequence

from jaxgac.text import columns

# Upper limits on `shift`. docs/benchmarks.md sets them beside true errors.
_VERDICTS = ((0.5, "good"), (1.5, "rough"), (math.inf, "poor"))


@dataclasses.dataclass(frozen=True)
class Trust:
    """Signs that cost nothing beyond the prediction.

    Attributes:
        verdict: `good`, `rough` or `poor`, from `shift`.
        shift: the typical change of log-probability among the decisions that change: the square root of the
            change's fourth moment over its second. The terms left out grow with its square.
        kl: the mean divergence, per decision, of the predicted policy from the baseline.
    """

    verdict: str
    shift: float
    kl: float

    @classmethod
    def of(cls, moments: Sequence[float], kl: float) -> "Trust":
        second, fourth = map(float, moments)
        shift = math.sqrt(fourth / second) if second else 0.0
        return cls(next(word for limit, word in _VERDICTS if not shift > limit), shift, max(float(kl), 0.0))


@dataclasses.dataclass(frozen=True, repr=False)
class Prediction:
    """Statistics by name.

    Attributes:
        change: what was added to each parameter.
        baseline: without the change.
        predicted: under the policy `pi * exp(score . change)`, normalised.
        exact: from solving the changed model, if that was asked for.
        interval: 95% limits of `predicted`, from the uncertainty of estimated parameters.
        change_interval: likewise of `predicted - baseline`.
    """

    change: dict[str, float]
    baseline: dict[str, float]
    predicted: dict[str, float]
    trust: Trust
    exact: dict[str, float] | None = None
    interval: dict[str, tuple[float, float]] | None = None
    change_interval: dict[str, tuple[float, float]] | None = None
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        parts = {
            "baseline": self.baseline,
            "predicted": self.predicted,
            "exact": self.exact,
            "95% interval": self.interval,
            "of the change": self.change_interval,
        }
        shown = {title: part for title, part in parts.items() if part}
        table = [
            ("", *shown),
            *((name, *(_cell(part[name]) for part in shown.values())) for name in self.baseline),
        ]
        trust = self.trust
        return "\n".join(
            [
                "Change: " + ", ".join(f"{name} {delta:+g}" for name, delta in self.change.items()) + "\n",
                columns(table) + "\n",
                f"Trust in the first-order prediction: {trust.verdict} (log-probabilities shift by about "
                f"{trust.shift:.2g}; KL {trust.kl:.2g} a decision).",
                *self.notes,
            ]
        )


def _cell(value: float | tuple[float, float]) -> str:
    return f"[{value[0]:.5g}, {value[1]:.5g}]" if isinstance(value, tuple) else f"{value:.6g}"
