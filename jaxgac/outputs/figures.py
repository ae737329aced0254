"""The report's charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

Curve = tuple[np.ndarray, np.ndarray]  # Steps, and values.
STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def _axes(width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def curves(groups: Mapping[str, Sequence[Curve]], levels: Mapping[str, float], label: str) -> Figure:
    """Each group's median over its seeds, in a band from the lowest to the highest."""
    figure, axes = _axes(8, 3.4)
    handles, names = [], []
    for name, seeds in groups.items():
        steps = np.unique(np.concatenate([x for x, _ in seeds]))
        values = np.array([np.interp(steps, x, y, np.nan, np.nan) for x, y in seeds])
        (line,) = axes.plot(steps, np.nanmedian(values, 0), marker="o", markersize=3)
        axes.fill_between(
            steps, np.nanmin(values, 0), np.nanmax(values, 0), color=line.get_color(), alpha=0.2, lw=0
        )
        handles.append(line)
        names.append(f"{name} ({len(seeds)} seed{'s' * (len(seeds) > 1)})")
    for name, level in levels.items():
        handles.append(axes.axhline(level, color="0.35", linestyle="--", linewidth=1))
        names.append(name)
    axes.set(xlabel="environment steps", ylabel=label, xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(handles, names)
    return figure


def rewards(groups: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Learned against true rewards, one point for each step."""
    figure, axes = _axes(4.4, 3.6)
    for name, (true, learned) in groups.items():
        axes.scatter(true, learned, 7, alpha=0.4, linewidths=0, label=name, rasterized=True)
    axes.set(xlabel="true reward", ylabel="learned reward")
    axes.set_ylim(min(0, axes.dataLim.y0), max(1, axes.dataLim.y1))
    figure.legend(loc="outside upper center", ncols=3, markerscale=2.5, columnspacing=0.6, handletextpad=0)
    return figure


def sensitivities(values: Mapping[str, float]) -> Figure:
    figure, axes = _axes(4.4, 3.6)
    top = sorted(values, key=values.__getitem__)[-12:]
    axes.barh(range(len(top)), [values[name] for name in top], tick_label=top)
    axes.set(xlabel="change for one standard deviation")
    return figure
