"""How well GAC imitates, on seeds that no setting was tuned on.

    JAXGAC_DATA=FOLDER python -m benchmarks.learning [PATTERN...]

Trains, as a sweep, the runs of each matching experiment that are not yet in results/learning.json. From that
file it rewrites the tables of docs/benchmarks.md and the README's curve.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from typing import NamedTuple

import matplotlib
import numpy as np

from benchmarks import demonstrations as made
from benchmarks import experiments
from benchmarks.publishing import DOCS, write_table
from jaxgac.outputs.figures import STYLE, curves
from jaxgac.training.presets import read_preset

FIRST_SEED = 200


class Experiment(NamedTuple):
    title: str
    task: str
    steps: int
    seeds: int
    settings: dict | None = None
    demos: str | Callable | None = None  # By default, the first bundled episode.
    late: bool = False  # Whether it needs another experiment's runs.


WALKER, PENDULUM = "walker_walk", "gymnasium/Pendulum-v1"
ACCELERATOR = {
    key: value
    for key, value in read_preset("fast", accelerator=True).values.items()
    if value != read_preset("fast").values[key]
}
EXPERIMENTS = {
    "walker_walk": Experiment("", WALKER, 64_000, 5),
    "walker_walk_continued": Experiment("the first two, continued", WALKER, 200_000, 2, late=True),
    "cartpole_swingup": Experiment("", "cartpole_swingup", 64_000, 5),
    "cheetah_run": Experiment("", "cheetah_run", 400_000, 3),
    "walker_walk_td": Experiment("`td`", WALKER, 64_000, 1, {"reward.estimator": "td"}),
    "walker_walk_rollout": Experiment("`rollout`", WALKER, 64_000, 1, {"reward.estimator": "rollout"}),
    "walker_walk_accelerator": Experiment("the accelerator's settings", WALKER, 512_000, 1, ACCELERATOR),
    "pendulum_sb": Experiment(
        "stable-baselines' file", PENDULUM, 30_000, 3, demos="demos/sb_expert_pendulum.npz"
    ),
    "pendulum_imitation": Experiment(
        "imitation's file", PENDULUM, 30_000, 3, demos="demos/imitation_pendulum.npz"
    ),
    "brax": Experiment("one episode of a SAC expert", made.BRAX_TASK, 64_000, 3, demos=made.brax_expert),
    "arm": Experiment("ten episodes", "examples.arm:scored", 64_000, 3, demos=made.arm_controller),
    "walker_walk_noisy": Experiment(
        "twenty noisy episodes of 300 to 1,000 steps", WALKER, 64_000, 3, demos=made.noisy_walker, late=True
    ),
    "walker_walk_zero_actions": Experiment(
        "control: zero actions", WALKER, 64_000, 1, demos=made.zero_actions
    ),
    "brax_falls": Experiment("control: it falls at once", made.BRAX_TASK, 64_000, 1, demos=made.brax_falls),
}


def grid(name: str) -> dict:
    own = EXPERIMENTS[name]
    keys = {"task": own.task, "steps": own.steps} | {f"set.{k}": v for k, v in (own.settings or {}).items()}
    return keys | {"demos": str(made.path_of(own.demos))} if own.demos else keys


def publish() -> None:
    runs, rows = experiments.by_experiment("learning"), []
    for name in filter(runs.get, EXPERIMENTS):
        own, returns = EXPERIMENTS[name], [run["return_mean"] for run in runs[name]]
        level, each = runs[name][0]["demo_return"], "; ".join(f"{x:,.0f}" for x in returns)
        median = statistics.median(returns)
        rows.append((f"`{own.task}`", own.title, f"{own.steps:,}", f"{level:,.0f}", each, f"{median:,.0f}"))
    write_table("learning", [("Task", "", "Steps", "Demonstrations", "Each seed", "Median"), *rows])

    named = {"adjoint": WALKER, "td": f"{WALKER}_td", "rollout": f"{WALKER}_rollout"}
    first = {estimator: runs[name][0]["curve"] for estimator, name in named.items() if name in runs}
    rows = [(f"`{estimator}`", ", ".join(map(str, curve.values()))) for estimator, curve in first.items()]
    write_table("estimators", [("Estimator", "Returns"), *rows])
    if WALKER not in runs:
        return
    seeds = [tuple(np.array(list(run["curve"].items()), float).T) for run in runs[WALKER]]
    with matplotlib.rc_context(STYLE):
        figure = curves({"gac": seeds}, {"the demonstration": runs[WALKER][0]["demo_return"]}, "return")
        figure.set_size_inches(4.4, 3)
        figure.savefig(DOCS.parent / "media" / "curve.png")


if __name__ == "__main__":
    options = argparse.Namespace(patterns=sys.argv[1:] or ["*"], out=made.RUNS)
    for late in (False, True):
        seeds = {name: own.seeds for name, own in EXPERIMENTS.items() if own.late == late}
        experiments.train("learning", seeds, grid, options, first_seed=FIRST_SEED)
    publish()
