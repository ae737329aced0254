"""OPOLO and its baselines on the authors' four demonstrations, with seeds that no setting was tuned on.

    JAXGAC_DATA=FOLDER python -m benchmarks.observations [PATTERN...] [--out=runs/observations]

Trains, as one sweep, the runs of each matching experiment (such as `Hopper/dac`) that are not yet in
results/observations.json. From that file it rewrites the tables and the figure of docs/benchmarks.md.
"""

import os
import statistics
from pathlib import Path

import numpy as np

import jaxgac
from benchmarks import experiments
from benchmarks.publishing import chart, write_table
from jaxgac.training.presets import read_preset

TASKS = "InvertedPendulum", "InvertedDoublePendulum", "Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Ant"
COMPARED = "InvertedPendulum", "Hopper", "HalfCheetah"
METHODS: dict[str, dict] = {
    "opolo": {"method": "opolo"},
    "opolo-x": {"method": "opolo", "set.agent.regularizer": 0},
    "gac": {"method": "gac", "set.reward.inputs": "state_next"},
    **{name: {"method": name} for name in ("dacfo", "gaifo", "bco", "dac", "gail", "bc")},
}
SEEDS = {
    **{f"{task}/opolo": 3 for task in TASKS},
    **{f"{task}/{name}": 1 for task in COMPARED for name in list(METHODS)[1:]},
    **{f"falls/{name}": 1 for name in ("opolo", "dac", "gac")},
}
READ_ACTIONS = "dac", "gail", "bc"


def grid(experiment: str, out: Path) -> dict:
    task, name = experiment.split("/")
    keys = {"method": name} if task == "falls" else METHODS[name]
    if task == "falls":
        task = "InvertedPendulum"
        pushed = jaxgac.record(jaxgac.make_env(f"{task}-v2", 4), lambda x: np.full((4, 1), 0.3))
        demos = experiments.saved(pushed, "falls", out, actions=True)
    else:
        demos = str(next(Path(os.environ["JAXGAC_DATA"], "opolo").glob(f"*_{task}_*_episodes_4.npz")))
        if name == "gac":  # Its critics would learn from the actions, even though its reward does not.
            demos = experiments.saved(jaxgac.load_demos(demos), task, out, actions=False)
    steps = read_preset("fast", method=keys["method"]).steps_of(task)
    return keys | {
        "task": f"{task}-v2",
        "demos": demos,
        "steps": steps,
        "set.loop.eval_every": steps // 8,
    }


def publish() -> None:
    runs = experiments.by_experiment("observations")

    def first(experiment: str) -> str:
        return f"{runs[experiment][0]['return_mean']:,.0f}" if experiment in runs else ""

    rows = [("Task (`-v2`)", "Steps", "Demonstrations", "Each seed", "Median's share", "90%")]
    for task in TASKS:
        if own := runs.get(f"{task}/opolo"):
            returns, level = [x["return_mean"] for x in own], own[0]["demo_return"]
            share, each = statistics.median(returns) / level, "; ".join(f"{x:,.0f}" for x in returns)
            verdict = "met" if share >= 0.9 else "**missed**"
            rows.append((task, f"{own[0]['steps']:,}", f"{level:,.0f}", each, f"{share:.0%}", verdict))
    write_table("opolo", rows)
    rows = [("Method", "Reads actions", *COMPARED, "Control")]
    for name in METHODS:
        reads = "yes" if name in READ_ACTIONS else "no"
        rows.append((f"`{name}`", reads, *(first(f"{task}/{name}") for task in (*COMPARED, "falls"))))
    write_table("baselines", rows)

    with chart("baselines", 2) as panels:
        for axes, task in zip(panels, COMPARED[1:], strict=True):
            for index, name in enumerate(METHODS):
                for run in runs.get(f"{task}/{name}", [])[:1]:
                    steps, returns = np.array(list(run["curve"].items()), float).T
                    if name == "bc":  # It takes no steps.
                        steps, returns = np.array([0, 250_000]), returns[[-1, -1]]
                    style = "--" if name in READ_ACTIONS else "-"
                    axes.plot(
                        steps / 1000, returns / run["demo_return"], style, color=f"C{index}", label=name
                    )
            axes.set(
                title=f"{task}-v2", xlabel="thousands of steps", ylabel="share of the demonstrations' return"
            )


if __name__ == "__main__":
    options = experiments.arguments(__doc__, "observations")
    experiments.train("observations", SEEDS, lambda name: grid(name, options.out), options)
    publish()
