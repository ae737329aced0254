"""Trains, as one sweep, the runs of named experiments whose results are not yet kept."""

import argparse
import dataclasses
import fnmatch
import json
from collections.abc import Callable, Mapping
from pathlib import Path

import jaxgac
from benchmarks.publishing import merge_results, read_results
from jaxgac.training.config import read_config
from jaxgac.training.metrics import read_metrics
from jaxgac.training.run import read_result

FIRST_SEED = 300  # No setting was chosen from seeds of 200 or more.


def arguments(description: str, name: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="Of experiments' names.")
    parser.add_argument("--out", type=Path, default=Path("runs", name))
    return parser.parse_args()


def saved(demos: jaxgac.Demonstrations, name: str, out: Path, *, actions: bool) -> str:
    """Writes demonstrations beside the sweep's folder."""
    path = out.with_name(f"{out.name}-demos") / f"{name}.npz"
    (demos if actions else dataclasses.replace(demos, actions=None)).save(path)
    return str(path)


def train(
    results: str,
    seeds: Mapping[str, int],
    keys: Callable[[str], dict],
    options: argparse.Namespace,
    more: Callable[[Path], dict] = lambda run: {},
    first_seed: int = FIRST_SEED,
) -> None:
    """`seeds` counts each experiment's, `keys(name)` gives its grid, and `more(run)` further figures."""
    known = {(result["experiment"], result["seed"]) for result in read_results(results)}
    wanted = {
        name: missing
        for pattern in options.patterns
        for name in fnmatch.filter(seeds, pattern)
        if (missing := [x for x in range(first_seed, first_seed + seeds[name]) if (name, x) not in known])
    }
    if not wanted:
        return
    grids = [keys(name) | {"seed": missing} for name, missing in wanted.items()]
    (file := options.out.with_suffix(".toml")).parent.mkdir(parents=True, exist_ok=True)
    lines = [
        line for grid in grids for line in ("[[grid]]", *(f"{k} = {json.dumps(v)}" for k, v in grid.items()))
    ]
    file.write_text("\n".join(lines))
    for name, cell in zip(wanted, jaxgac.sweep(file, options.out).cells, strict=True):
        finished = [Path(run) for run in cell.runs if run not in cell.unfinished]
        merge_results(results, [_summary(name, run) | more(run) for run in finished])


def by_experiment(results: str) -> dict[str, list[dict]]:
    kept = read_results(results)
    return {x["experiment"]: [y for y in kept if y["experiment"] == x["experiment"]] for x in kept}


def _summary(experiment: str, run: Path) -> dict:
    config, result = read_config(run), read_result(run)
    assert result
    rows = [row for row in read_metrics(run) if "eval/return_mean" in row]
    return {
        "experiment": experiment,
        "seed": config.seed,
        "platform": config.hardware.platform,
        "steps": config.steps,
        "demo_return": result["demo_return"] and round(result["demo_return"], 1),
        "return_mean": round(result["return_mean"], 1),
        "curve": {row["env_steps"]: round(row["eval/return_mean"]) for row in rows},
    }
