"""How well GAC imitates, on seeds that no setting was tuned on.

    JAXGAC_DATA=FOLDER python -m benchmarks.learning [PATTERN...]

Trains each experiment whose name matches, one run on each core (Linux only), through `jaxgac train`. Runs
resume where they stopped. Each finished run's curve goes to results/learning.json, which the table is from.
"""

import concurrent.futures
import fnmatch
import json
import os
import queue
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import demonstrations as made
from benchmarks.publishing import merge_results, read_results
from jaxgac.training.metrics import read_metrics
from jaxgac.training.presets import read_preset

RUNS = made.RUNS
SEEDS = (200, 201, 202, 203, 204)  # No setting was chosen from these.


class Experiment(NamedTuple):
    task: str
    steps: int
    seeds: tuple[int, ...]
    flags: tuple[str, ...] = ()
    folder: str | None = None  # Another experiment's, to continue its runs.
    demos: str | Callable | None = None  # By default, the first bundled episode.
    late: bool = False  # Whether it needs another experiment's runs.


PENDULUM = "gymnasium/Pendulum-v1"
ACCELERATOR = tuple(
    f"--set={key}={value}"
    for key, value in read_preset("fast", accelerator=True).values.items()
    if value != read_preset("fast").values[key]
)
EXPERIMENTS = {
    "cheetah_run": Experiment("cheetah_run", 400_000, SEEDS[:3]),
    "walker_walk": Experiment("walker_walk", 64_000, SEEDS),
    "cartpole_swingup": Experiment("cartpole_swingup", 64_000, SEEDS),
    "walker_walk_continued": Experiment("walker_walk", 200_000, SEEDS[:2], folder="walker_walk", late=True),
    "walker_walk_zero_actions": Experiment("walker_walk", 64_000, SEEDS[:1], demos=made.zero_actions),
    "walker_walk_td": Experiment("walker_walk", 64_000, SEEDS[:1], ("--set=reward.estimator=td",)),
    "walker_walk_rollout": Experiment("walker_walk", 64_000, SEEDS[:1], ("--set=reward.estimator=rollout",)),
    "walker_walk_accelerator": Experiment("walker_walk", 512_000, SEEDS[:1], ACCELERATOR),
    "walker_walk_noisy": Experiment("walker_walk", 64_000, SEEDS[:3], demos=made.noisy_walker, late=True),
    "pendulum_sb": Experiment(PENDULUM, 30_000, SEEDS[:3], demos="demos/sb_expert_pendulum.npz"),
    "pendulum_imitation": Experiment(PENDULUM, 30_000, SEEDS[:3], demos="demos/imitation_pendulum.npz"),
    "brax": Experiment(made.BRAX_TASK, 64_000, SEEDS[:3], demos=made.brax_expert),
    "brax_falls": Experiment(made.BRAX_TASK, 64_000, SEEDS[:1], demos=made.brax_falls),
    "arm": Experiment("examples.arm:scored", 64_000, SEEDS[:3], demos=made.arm_controller),
}


def train(name: str, seed: int, demos: Path | None, cores: queue.Queue) -> dict:
    task, steps, _, flags, folder, *_ = EXPERIMENTS[name]
    flags += (f"--demos={demos}",) * bool(demos)
    out, core = RUNS / f"{folder or name}-{seed}", cores.get()
    try:
        command = [
            "train",
            f"--task={task}",
            f"--steps={steps}",
            f"--seed={seed}",
            f"--out={out}",
            "--json",
            *flags,
        ]
        pinned = ["taskset", "--cpu-list", str(core), sys.executable, "-m", "jaxgac"]
        result = json.loads(subprocess.run([*pinned, *command], stdout=subprocess.PIPE, check=True).stdout)
    finally:
        cores.put(core)
    rows = [row for row in read_metrics(out) if "eval/return_mean" in row]
    return {
        "experiment": name,
        "seed": seed,
        "demo_return": result["demo_return"] and round(result["demo_return"], 1),
        "return_mean": round(result["return_mean"], 1),
        "curve": {row["env_steps"]: round(row["eval/return_mean"]) for row in rows},
    }


def table(results: list[dict]) -> str:
    lines = ["| Experiment | Steps | Demonstration | Each seed | Median |", "|---|---|---|---|---|"]
    for name, experiment in EXPERIMENTS.items():
        if own := [result for result in results if result["experiment"] == name]:
            returns, level = [result["return_mean"] for result in own], own[0]["demo_return"]
            each, median = ", ".join(f"{x:.0f}" for x in returns), statistics.median(returns)
            cells = name, f"{experiment.steps:,}", f"{level:.0f}", each, f"{median:.0f}"
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main(patterns: list[str]) -> None:
    RUNS.mkdir(parents=True, exist_ok=True)
    jobs = [
        (name, seed)
        for name, experiment in EXPERIMENTS.items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)
        for seed in experiment.seeds
        # A run that was continued has gone past this experiment's last step, whose result is already kept.
        if max((row["env_steps"] for row in read_metrics(RUNS / f"{name}-{seed}")), default=0)
        <= experiment.steps
    ]
    cores: queue.Queue = queue.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)
    with concurrent.futures.ThreadPoolExecutor(cores.qsize()) as pool:
        for late in (False, True):
            stage = [
                (name, seed, experiment.demos and made.path_of(experiment.demos))
                for name, seed in jobs
                if (experiment := EXPERIMENTS[name]).late == late
            ]
            for done in concurrent.futures.as_completed(pool.submit(train, *job, cores) for job in stage):
                merge_results("learning", [done.result()])
    print(table(read_results("learning")))


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
