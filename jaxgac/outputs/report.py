"""One self-contained HTML page about one or more runs."""

import base64
import io
import os
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from jaxgac.errors import InputError
from jaxgac.files import check_new_file, write_text
from jaxgac.outputs import analysis
from jaxgac.plugins import require
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.config import CONFIG_FILE, Config, read_config
from jaxgac.training.metrics import Row, read_metrics
from jaxgac.training.presets import flat_settings
from jaxgac.training.run import load, read_result

_CURVES = {
    "eval/return_mean": "return",
    "eval/success_rate": "success rate",
    "eval/state_distance": "distance from the demonstrations",
}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>jaxgac report</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #222 }}
body {{ max-width: 60rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ border-top: 1px solid #ccc; padding-top: 1rem }} h2, h3, td {{ overflow-wrap: anywhere }}
figure {{ margin: 1rem 0; flex: 1 1 20rem }} img {{ width: 100% }}
figcaption {{ color: #555; font-size: 13px }}
.pair {{ display: flex; flex-wrap: wrap; gap: 0 2rem }} .table {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }} summary {{ cursor: pointer }}
th, td {{ text-align: right; padding: .2rem .7rem; border-bottom: 1px solid #e4e4e4 }}
td + td {{ white-space: nowrap }} tr > :first-child {{ text-align: left; min-width: 10rem }}
</style>
<h1>jaxgac report</h1>
{}
</html>
"""


class _Entry(NamedTuple):
    folder: Path
    config: Config
    rows: list[Row]
    settings: dict[str, Any]  # All that sets it apart from other runs, but its seed and length.


def report(
    runs: Sequence[str | os.PathLike] | str | os.PathLike,
    out: str | os.PathLike = "report.html",
    *,
    task: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Writes the page. Runs that differ only in their seeds share a curve.

    Args:
        runs: folders of runs, or folders that hold runs, such as a sweep's.
        out: the file to write.
        task: a run's own `MODULE:FACTORY`, named again so that its episodes can be played.
        overwrite: whether an existing file may be replaced.
    """
    path, matplotlib = check_new_file(out, overwrite, "--out=FILE.html"), require("matplotlib", "plots")
    from jaxgac.outputs import figures

    folders = dict.fromkeys(
        found
        for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)
        for found in _folders(Path(run).expanduser())
    )
    if not (entries := list(map(_entry, folders))):
        raise InputError("Name the folder of at least one run.")
    with matplotlib.rc_context(figures.STYLE):
        parts = [
            part
            for name in dict.fromkeys(entry.config.task for entry in entries)
            for part in _section([entry for entry in entries if entry.config.task == name], figures, task)
        ]
    write_text(path, _PAGE.format("\n".join(parts)))
    return path


def _folders(folder: Path) -> list[Path]:
    inside = [path.parent for depth in ("*", "*/*") for path in sorted(folder.glob(f"{depth}/{CONFIG_FILE}"))]
    return [folder] if (folder / CONFIG_FILE).exists() or not inside else inside


def _entry(folder: Path) -> _Entry:
    config = read_config(folder)
    settings = {"method": config.method, "preset": config.preset, "backend": config.backend}
    if config.reward:
        settings["frozen reward"] = f"{config.reward.source} ({config.reward.sha256[:6]})"
    if config.demos:
        settings["demos"] = f"{config.demos.episodes} of {config.demos.source} ({config.demos.sha256[:6]})"
    return _Entry(folder, config, read_metrics(folder), settings | flat_settings(config.settings))


def _section(entries: list[_Entry], figures: Any, task: str | None) -> Iterator[str]:
    keys = list(dict.fromkeys(key for entry in entries for key in entry.settings))
    varied = [
        key for key in keys[1:] if len({repr(x.settings[key]) for x in entries if key in x.settings}) > 1
    ]
    groups: dict[str, list[_Entry]] = {}
    kinds = list(dict.fromkeys(repr(entry.settings) for entry in entries))
    for entry in entries:
        marks = [f"{key}={entry.settings[key]}" for key in varied if key in entry.settings]
        marks = marks if len(marks) < 3 else [f"variant {kinds.index(repr(entry.settings)) + 1}"]
        groups.setdefault(", ".join([entry.config.method, *marks]), []).append(entry)

    yield f"<h2>{escape(entries[0].config.task)}</h2>"
    returns = {x.config.demos.return_mean for x in entries if x.config.demos} - {None}
    for key, label in _CURVES.items():
        lines = {name: [curve for x in own if (curve := _curve(x.rows, key))] for name, own in groups.items()}
        if lines := {name: seeds for name, seeds in lines.items() if seeds}:
            levels = {f"demonstrations: {x:.0f}": x for x in returns if label == "return"}
            caption = (
                f"The policy's {label}, without noise: the median over seeds, from the lowest to the highest."
            )
            yield _figure(figures.curves(lines, levels, label), caption)
    yield _table(
        ["Run", "Seed", "Steps", "Return", "Seconds", "Compiling", "Steps a second", "Devices"],
        list(map(_timing, entries)),
    )
    for name, own in groups.items():
        yield from _reward(name, own[0], figures, task)
    rows = [[key, *(str(own[0].settings.get(key, "")) for own in groups.values())] for key in keys]
    yield f"<details><summary>Settings</summary>{_table(['Setting', *groups], rows)}</details>"


def _curve(rows: list[Row], key: str) -> tuple[np.ndarray, ...]:
    return tuple(np.array([(row["env_steps"], row[key]) for row in rows if key in row]).T)


def _timing(entry: _Entry) -> list[str]:
    last = entry.rows[-1] if entry.rows else {}
    result = read_result(entry.folder) or last
    keys = "env_steps", "return_mean", "seconds", "compile_seconds", "steps_per_second", "devices"
    cells = ["" if result.get(key) is None else f"{result[key]:,.0f}" for key in keys]
    return [str(entry.folder) + " (unfinished)" * (result is last), str(entry.config.seed), *cells]


def _reward(name: str, entry: _Entry, figures: Any, task: str | None) -> Iterator[str]:
    if (
        not entry.config.demos
        or Checkpoints(entry.folder).latest() is None
        or not (run := load(entry.folder)).learner.reward
    ):
        return
    yield f"<h3>The learned reward: {escape(name)}, seed {entry.config.seed}</h3><div class=pair>"
    if pairs := analysis.reward_pairs(run, task):
        true, learned = map(np.concatenate, zip(*pairs.values(), strict=True))
        agreement = (
            f" Their rank correlation is {stats.spearmanr(true, learned)[0]:.2f}."
            if np.ptp(true) and np.ptp(learned)
            else ""
        )
        yield _figure(
            figures.rewards(pairs), f"Learned against true reward, one point for each step.{agreement}"
        )
    if not run.config.spec.image:
        caption = "The inputs to which the reward is most sensitive, over replayed steps."
        yield _figure(figures.sensitivities(analysis.sensitivities(run)), caption)
    yield "</div>"


def _figure(figure: Any, caption: str) -> str:
    figure.savefig(image := io.BytesIO(), format="svg", dpi=200, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    text = escape(caption)
    return f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>'


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<div class=table><table>{line('th', header)}{body}</table></div>"
