"""OPOLO and its baselines on the authors' four demonstrations, with seeds that no setting was tuned on.

    JAXGAC_DATA=FOLDER python -m benchmarks.observations [PATTERN...] [--out=runs/observations]

Trains, as one sweep, the runs of each matching experiment (such as `Hopper/dac`) that are not yet in
results/observations.json. From that file it rewrites the tables and the figure of docs/benchmarks.md.
"""

import argparse
import dataclasses
import fnmatch
import json
import os
import statistics
from pathlib import Path

import numpy as np

import jaxgac
from benchmarks.publishing import DOCS, merge_results, read_results, write_table
from jaxgac.training.config import read_config
from jaxgac.training.metrics import read_metrics
from jaxgac.training.presets import read_preset
from jaxgac.training.run import read_result

SEEDS = [200, 201, 202]
TASKS = "InvertedPendulum", "InvertedDoublePendulum", "Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Ant"
COMPARED = "InvertedPendulum", "Hopper", "HalfCheetah"
METHODS: dict[str, dict] = {
    "opolo": {"method": "opolo"},
    "opolo-x": {"method": "opolo", "set.agent.regularizer": 0},
    "gac": {"method": "gac", "set.reward.inputs": "state_next"},
    **{name: {"method": name} for name in ("dacfo", "gaifo", "bco", "dac", "gail", "bc")},
}
CONTROLS = "opolo", "dac", "gac"
EXPERIMENTS = [
    *(f"{task}/opolo" for task in TASKS),
    *(f"{task}/{name}" for task in COMPARED for name in list(METHODS)[1:]),
    *(f"falls/{name}" for name in CONTROLS),
]


def demonstrations(task: str, name: str, out: Path) -> Path:
    """The authors' file, or one made from it or from a steady push."""
    made = out.with_name(f"{out.name}-demos") / f"{task}.npz"
    if task == "falls":
        jaxgac.record(jaxgac.make_env("InvertedPendulum-v2", 4), lambda x: np.full((4, 1), 0.3)).save(made)
        return made
    (path,) = Path(os.environ["JAXGAC_DATA"], "opolo").glob(f"*_{task}_*_episodes_4.npz")
    if name != "gac":
        return path
    # Given actions, GAC's critics would learn from them even though its reward does not.
    dataclasses.replace(jaxgac.load_demos(path), actions=None).save(made)
    return made


def grid(experiment: str, seeds: list[int], out: Path) -> str:
    task, name = experiment.split("/")
    keys = {"method": name} if task == "falls" else METHODS[name]
    built_in = f"{'InvertedPendulum' if task == 'falls' else task}-v2"
    steps = read_preset("fast", method=keys["method"]).steps_of(built_in)
    keys = keys | {
        "task": built_in,
        "demos": str(demonstrations(task, name, out)),
        "seed": seeds,
        "steps": steps,
    }
    keys |= {"set.loop.eval_every": min(steps // 10, 50_000)}
    return "[[grid]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def train(patterns: list[str], out: Path) -> None:
    known = {(result["experiment"], result["seed"]) for result in read_results("observations")}
    wanted = {
        name: seeds
        for pattern in patterns
        for name in fnmatch.filter(EXPERIMENTS, pattern)
        if (seeds := [x for x in SEEDS[: 3 if name in EXPERIMENTS[:7] else 1] if (name, x) not in known])
    }
    if not wanted:
        return
    (file := out.with_suffix(".toml")).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(grid(name, seeds, out) for name, seeds in wanted.items()))
    for name, cell in zip(wanted, jaxgac.sweep(file, out).cells, strict=True):
        merge_results(
            "observations", [summary(name, Path(run)) for run in cell.runs if run not in cell.unfinished]
        )


def summary(experiment: str, run: Path) -> dict:
    config, result = read_config(run), read_result(run)
    assert result
    return {
        "experiment": experiment,
        "seed": config.seed,
        "platform": config.hardware.platform,
        "steps": config.steps,
        "demo_return": round(result["demo_return"], 1),
        "return_mean": round(result["return_mean"], 1),
        "curve": {
            x["env_steps"]: round(x["eval/return_mean"]) for x in read_metrics(run) if "eval/return_mean" in x
        },
    }


def publish() -> None:
    runs = {
        name: [x for x in read_results("observations") if x["experiment"] == name] for name in EXPERIMENTS
    }

    def first(experiment: str) -> str:
        return f"{runs[experiment][0]['return_mean']:,.0f}" if runs.get(experiment) else ""

    rows = [("Task (`-v2`)", "Steps", "Demonstrations", "Each seed", "Median's share", "90%", "Trained on")]
    for task in TASKS:
        if own := runs[f"{task}/opolo"]:
            returns, level = [x["return_mean"] for x in own], own[0]["demo_return"]
            share, each = statistics.median(returns) / level, "; ".join(f"{x:,.0f}" for x in returns)
            verdict, where = "met" if share >= 0.9 else "**missed**", own[0]["platform"].upper()
            rows.append((task, f"{own[0]['steps']:,}", f"{level:,.0f}", each, f"{share:.0%}", verdict, where))
    write_table("opolo", rows)
    rows = [("Method", "Reads actions", *COMPARED, "Control")]
    for name in METHODS:
        reads = "yes" if name in ("dac", "gail", "bc") else "no"
        rows.append((f"`{name}`", reads, *(first(f"{task}/{name}") for task in (*COMPARED, "falls"))))
    write_table("baselines", rows)
    draw({name: own[0] for name, own in runs.items() if own})


def draw(runs: dict[str, dict]) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    from jaxgac.outputs.figures import STYLE

    with matplotlib.rc_context(STYLE):
        figure = Figure((10, 3.8), layout="constrained")
        for axes, task in zip(figure.subplots(1, 2), COMPARED[1:], strict=True):
            for index, name in enumerate(METHODS):
                if run := runs.get(f"{task}/{name}"):
                    steps, returns = np.array(list(run["curve"].items()), float).T
                    if name == "bc":  # It takes no steps.
                        steps, returns = np.array([0, 250_000]), returns[[-1, -1]]
                    style = "--" if name in ("dac", "gail", "bc") else "-"
                    axes.plot(
                        steps / 1000, returns / run["demo_return"], style, color=f"C{index}", label=name
                    )
            axes.set(
                title=f"{task}-v2", xlabel="thousands of steps", ylabel="share of the demonstrations' return"
            )
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
        figure.savefig(DOCS.parent / "media" / "baselines.png", dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--out", type=Path, default=Path("runs/observations"))
    options = parser.parse_args()
    train(options.patterns, options.out)
    publish()
