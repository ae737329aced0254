"""Points out episodes that are unlike the others."""

import numpy as np

from jaxgac.data.demos import Demonstrations

_FENCE = 3  # Interquartile ranges beyond a quartile: Tukey's "far out".
_LEAST_SHARE = 0.15  # Of the median. Among near-equal episodes, a small difference is not worth a remark.
_LEAST_DISTANCE = 0.3  # In standard deviations of the entries.


def unusual_episodes(demos: Demonstrations) -> dict[int, str]:
    """Gives the cause for each episode whose return, length, observations or actions stand far out."""
    if demos.episodes < 3:
        return {}
    causes: dict[int, list[str]] = {}
    for name, values in (("return", demos.returns), ("length", demos.lengths)):
        if values is not None:
            median = np.median(values)
            for episode in _far_out(values, _LEAST_SHARE * abs(median)):
                causes.setdefault(episode, []).append(
                    f"its {name} is {values[episode]:.5g} (median {median:.5g})"
                )
    for name, rows in (("observations", demos.observations), ("actions", demos.actions)):
        if rows is not None and rows.ndim == 2:
            gaps = _gaps(demos, rows)
            distance = np.sqrt(np.square(gaps).mean(1))
            for episode in _far_out(distance, _LEAST_DISTANCE):
                if distance[episode] > np.median(distance):
                    causes.setdefault(episode, []).append(
                        f"its {name} differ, most in entry {gaps[episode].argmax()}"
                    )
    return {episode: "; ".join(causes[episode]) for episode in sorted(causes)}


def _gaps(demos: Demonstrations, rows: np.ndarray) -> np.ndarray:
    """How far each episode's mean and spread of each entry are from the median episode's."""
    each = np.split(rows, demos.starts[1:])
    mean, spread = (np.array([moment(part, 0, dtype=float) for part in each]) for moment in (np.mean, np.std))
    offsets = mean - np.median(mean, 0)
    scale = np.hypot(np.median(spread, 0), np.median(np.abs(offsets), 0))
    return np.hypot(offsets, spread - np.median(spread, 0)) / np.where(scale > 0, scale, 1)


def _far_out(values: np.ndarray, least: float) -> list[int]:
    # Quartiles that round inward, so that one odd episode among a few is not itself a quartile.
    low, high = np.quantile(values, 0.25, method="higher"), np.quantile(values, 0.75, method="lower")
    margin = max(_FENCE * (high - low), least)
    return np.flatnonzero((values < low - margin) | (values > high + margin)).tolist()
