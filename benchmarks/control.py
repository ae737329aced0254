"""Imitation from one demonstration on dm_control's tasks, as in Table 2 of the GAC paper.

    python -m benchmarks.control [PATTERN...] [--out=runs/control]

Trains, as one sweep, the runs of each matching experiment (such as `finger_spin/airl`) that are not yet in
results/control.json. From that file it rewrites the table and the figure of docs/benchmarks.md.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

import jaxgac
from benchmarks import experiments
from benchmarks.publishing import chart, write_table
from jaxgac.training.evaluation import play

# The steps, the aim for GAC's mean share of the demonstration's return, and the paper's return for GAC.
TASKS = {
    "ball_in_cup_catch": (100_000, 0.95, 950),
    "cartpole_swingup": (100_000, 0.95, 970),
    "finger_spin": (100_000, 0.95, 984),
    "fish_upright": (100_000, 0.95, 947),
    "walker_stand": (100_000, 0.95, 990),
    "walker_walk": (100_000, 0.95, 943),
    "cheetah_run": (400_000, 0.9, 807),
    "fish_swim": (400_000, 0.9, 947),
    "hopper_stand": (400_000, 0.9, 917),
    "quadruped_run": (400_000, 0.9, 961),
}
METHODS = "gac", "bc", "dac", "airl", "gcl", "states"  # The last is GAC without the demonstration's actions.
SEEDS = {f"{task}/{name}": 3 if name == "gac" else 1 for name in METHODS[:-1] for task in TASKS} | {
    f"{task}/states": 3 for task in ("walker_walk", "cheetah_run", "cartpole_swingup")
}
_RANKED = 40


def grid(experiment: str, out: Path) -> dict:
    task, name = experiment.split("/")
    keys = {"task": task, "steps": TASKS[task][0], "set.loop.eval_every": TASKS[task][0] // 4}
    if name == "bc":  # It takes no step of the task, so it keeps its own count of updates.
        return {"task": task, "method": name, "set.loop.eval_every": 128_000}
    if name != "states":
        return keys | {"method": name}
    demos = experiments.saved(jaxgac.load_demos(task, 1), task, out, actions=False)
    return keys | {"demos": demos, "set.reward.inputs": "state_next"}


def reward_quality(folder: Path) -> dict:
    """The rank correlation of learned and true returns, over episodes with ever fewer random actions."""
    if (run := jaxgac.load(folder)).config.method != "gac":
        return {}
    env, shares = run.env(_RANKED), np.linspace(0, 1, _RANKED)[:, None]

    def choose(observation: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
        draws = jax.random.uniform(key, (_RANKED, 1 + env.spec.action_size))
        at_random = env.spec.to_task_units(2 * draws[:, 1:] - 1)
        return jnp.where(draws[:, :1] < shares, at_random, run.policy(observation)), None

    steps = jax.jit(lambda key: play(env, choose, key))(jax.random.key(1)).transitions
    learned = run.reward(steps.observation, steps.action, steps.next_observation)
    return {"rank_correlation": round(stats.spearmanr(learned.sum(1), steps.reward.sum(1))[0], 3)}


def shares(runs: list[dict]) -> np.ndarray:
    return np.array([run["return_mean"] / run["demo_return"] for run in runs])


def summary(by_task: list[np.ndarray]) -> str:
    """The interquartile mean over runs, and a 95% bootstrap interval over tasks and then their seeds."""
    if not by_task:
        return ""
    rng = np.random.default_rng(0)
    draws = [
        stats.trim_mean(np.concatenate([rng.choice(by_task[i], len(by_task[i])) for i in chosen]), 0.25)
        for chosen in rng.integers(len(by_task), size=(2_000, len(by_task)))
    ]
    low, high = np.percentile(draws, [2.5, 97.5])
    return f"{stats.trim_mean(np.concatenate(by_task), 0.25):.2f} ({low:.2f} to {high:.2f})"


def publish() -> None:
    runs = experiments.by_experiment("control")
    done = [task for task in TASKS if f"{task}/gac" in runs]

    def judged(task: str, name: str) -> str:
        own, aim = runs.get(f"{task}/{name}", []), TASKS[task][1]
        each = ", ".join(f"{run['return_mean']:.0f}" for run in own)
        if not own or name not in ("gac", "states"):
            return each
        share = shares(own).mean()
        return f"{each}: {share:.2f}" + ", **missed**" * bool(share < aim)

    rows = [
        (
            "Task",
            "Demonstration",
            "The paper's GAC",
            *(f"`{x}`" for x in METHODS[:-1]),
            "`gac`, no actions",
            "Rank correlation",
        )
    ]
    for task in done:
        own = runs[f"{task}/gac"]
        ranks = ", ".join(f"{run['rank_correlation']:.2f}" for run in own)
        level = f"{own[0]['demo_return']:.0f}"
        rows.append(
            (f"`{task}`", level, str(TASKS[task][2]), *(judged(task, name) for name in METHODS), ranks)
        )
    by_task = {
        name: [shares(runs[x]) for task in done if (x := f"{task}/{name}") in runs] for name in METHODS
    }
    means = (f"{np.mean([x.mean() for x in own]):.2f}" if own else "" for own in by_task.values())
    rows += [
        ("Mean", "", "", *means, ""),
        ("Interquartile mean", "", "", *map(summary, by_task.values()), ""),
    ]
    write_table("control", rows)

    with chart("control") as (axes,):
        names = [name for name in METHODS[:-1] if by_task[name]]
        for index, name in enumerate(names):
            heights = [shares(runs[x]).mean() if (x := f"{task}/{name}") in runs else np.nan for task in done]
            axes.bar(np.arange(len(done)) + 0.16 * (index - (len(names) - 1) / 2), heights, 0.16, label=name)
        axes.set_xticks(range(len(done)), ["\n".join(task.rsplit("_", 1)) for task in done])
        axes.set(ylabel="share of the demonstration's return")


if __name__ == "__main__":
    options = experiments.arguments(__doc__, "control")
    experiments.train("control", SEEDS, lambda name: grid(name, options.out), options, reward_quality)
    publish()
