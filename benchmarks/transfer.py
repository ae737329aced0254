"""Transfer of a learned reward to changed dynamics, as in Table 3 of the GAC paper.

    python -m benchmarks.transfer [PATTERN...] [--out=runs/transfer]

First each method learns a reward of the state from ten demonstrations of the plain task. Then a new SAC agent
learns from that reward alone, in each matching experiment (such as `walker_walk:stiff/gac`) that is not yet
in results/transfer.json. `TASK/true` has the task's own reward, and `TASK/bare` GAC's without its guide.
"""

from pathlib import Path

import numpy as np

import jaxgac
from benchmarks import experiments
from benchmarks.publishing import chart, write_table

STEPS, SOURCE_STEPS = 300_000, {"walker_walk": 100_000, "cheetah_run": 400_000}
# The paper's return for GAC. It has none for the plain tasks.
TASKS = {
    "walker_walk": None,
    "walker_walk:slippery": 789,
    "walker_walk:stiff": 669,
    "cheetah_run": None,
    "cheetah_run:slippery": 804,
    "cheetah_run:stiff": 650,
}
REWARDS = {"true": 2, "gac": 2, "bare": 2, "airl": 1, "gcl": 1}  # And their seeds.
SEEDS = {
    f"{task}/{name}": seeds
    for name, seeds in REWARDS.items()
    for task in TASKS
    if name == "gac" or (name == "bare") != bool(TASKS[task])
}


def source(task: str, method: str, out: Path) -> jaxgac.Run:
    plain = task.partition(":")[0]
    return jaxgac.train(
        plain,
        method,
        num_demos=10,
        steps=SOURCE_STEPS[plain],
        seed=experiments.FIRST_SEED,
        overrides={"reward.inputs": "state", "loop.eval_every": 100_000},
        out=out.parent / "transfer-rewards" / f"{plain}-{method}",
    )


def grid(experiment: str, out: Path) -> dict:
    task, name = experiment.split("/")
    keys = {"task": task, "method": "sac", "steps": STEPS, "set.loop.eval_every": STEPS // 6}
    if name == "bare":
        name, keys = "gac", keys | {"set.reward.progress": False}
    return keys if name == "true" else keys | {"reward": str(source(task, name, out).path)}


def direct(folder: Path) -> dict:
    """What the policy that was trained beside the reward gets on the new task."""
    config = jaxgac.load(folder).config
    if not config.reward:
        return {}
    return {"direct": round(jaxgac.load(folder / "reward").evaluate(task=config.task).return_mean, 1)}


def publish() -> None:
    runs = experiments.by_experiment("transfer")
    done = [task for task in TASKS if f"{task}/gac" in runs]

    def returns(task: str, name: str) -> list[float]:
        return [run["return_mean"] for run in runs.get(f"{task}/{name}", [])]

    rows = [
        (
            "Task",
            "Unchanged policy",
            "True reward",
            "`gac`",
            "Share",
            "`gac`, bare",
            "`airl`",
            "`gcl`",
            "The paper's GAC",
        )
    ]
    for task in done:
        true, gac, *others = (", ".join(f"{x:.0f}" for x in returns(task, name)) for name in REWARDS)
        base = returns(task, "true") if TASKS[task] else [jaxgac.load_demos(task).return_mean]
        share, unchanged = np.mean(returns(task, "gac")) / np.mean(base), runs[f"{task}/gac"][0]["direct"]
        met = share >= 0.9 and (not TASKS[task] or np.mean(returns(task, "gac")) > unchanged)
        verdict = f"{share:.0%}" + ", **missed**" * (not met)
        rows.append((f"`{task}`", f"{unchanged:.0f}", true, gac, verdict, *others, str(TASKS[task] or "")))
    write_table("transfer", rows)

    with chart("transfer", len(done)) as panels:
        for axes, task in zip(panels, done, strict=True):
            for index, name in enumerate(REWARDS):
                for count, run in enumerate(runs.get(f"{task}/{name}", [])):
                    steps, values = np.array(list(run["curve"].items()), float).T
                    axes.plot(steps / 1000, values, color=f"C{index}", label=None if count else name)
            axes.set(title=task, xlabel="thousands of steps", ylim=(0, 1000))
        panels[0].set(ylabel="true return")


if __name__ == "__main__":
    options = experiments.arguments(__doc__, "transfer")
    experiments.train("transfer", SEEDS, lambda name: grid(name, options.out), options, direct)
    publish()
