"""A first-order prediction of behaviour under another reward, and how far to trust it."""

import dataclasses
import math
from collections.abc import Sequence

from jaxgac.text import columns

# The most `shift` and the least `agreement` for each verdict. docs/benchmarks.md sets them beside errors.
_VERDICTS = (("good", 0.5, 0.8), ("rough", 1.5, 0.2), ("poor", math.inf, -math.inf))


@dataclasses.dataclass(frozen=True)
class Trust:
    """Signs that cost nothing beyond the prediction.

    Attributes:
        verdict: `good`, `rough` or `poor`, from `shift` and `agreement`.
        shift: the typical change of log-probability among the decisions that change: the square root of the
            change's fourth moment over its second. The terms left out grow with its square.
        kl: the mean divergence, per decision, of the predicted policy from the baseline.
        agreement: for learned scores, the correlation between fits to two halves of the episodes.
    """

    verdict: str
    shift: float
    kl: float
    agreement: float | None = None

    @classmethod
    def of(cls, moments: Sequence[float], kl: float, agreement: float | None = None) -> "Trust":
        second, fourth = map(float, moments)
        shift = math.sqrt(fourth / second) if second else 0.0
        verdict = next(
            word
            for word, most, least in _VERDICTS
            if not (shift > most or (agreement is not None and agreement < least))
        )
        return cls(verdict, shift, max(float(kl), 0.0), agreement)


@dataclasses.dataclass(frozen=True, repr=False)
class Prediction:
    """Statistics by name.

    Attributes:
        change: what was added to each parameter.
        baseline: without the change.
        predicted: under the policy `pi * exp(score . change)`, normalised.
        exact: from solving the changed model, if that was asked for.
        interval: 95% limits of `predicted`, from the uncertainty of estimated parameters or, for a
            trained run, from the noise of its episodes.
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
        agreement = (
            "" if trust.agreement is None else f"; two fits of the scores correlate at {trust.agreement:.2f}"
        )
        return "\n".join(
            [
                "Change: " + ", ".join(f"{name} {delta:+g}" for name, delta in self.change.items()) + "\n",
                columns(table) + "\n",
                f"Trust in the first-order prediction: {trust.verdict} (log-probabilities shift by about "
                f"{trust.shift:.2g}; KL {trust.kl:.2g} a decision{agreement}).",
                *self.notes,
            ]
        )


def _cell(value: float | tuple[float, float]) -> str:
    return f"[{value[0]:.5g}, {value[1]:.5g}]" if isinstance(value, tuple) else f"{value:.6g}"
