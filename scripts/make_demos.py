"""Trains the SAC experts, and records the demonstrations that ship with the package.

    python scripts/make_demos.py [TASK...] [--runs=runs/experts] [--out=jaxgac/data/bundled]

Training resumes where it stopped. All the tasks take about 80 minutes on one core. Another processor, core
count or version of JAX or jaxgac gives other experts: the script refuses one that falls short.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import jaxgac
from jaxgac.envs import Task
from jaxgac.envs.suite import fish


class Expert(NamedTuple):
    least_return: float
    steps: int
    seed: int
    overrides: dict[str, Any]
    trains_on: str | None = None  # Another task, with the same observations and actions.


def guided_fish() -> Task:
    """`fish_swim` pays nothing until the target is close, so this also pays for each step towards it."""
    task = fish.swim()
    return task._replace(potential=lambda physics: -100 * jnp.linalg.norm(task.observe(physics)["target"]))


# Every setting that shapes an expert is written out, so that tuning the `fast` preset does not change them.
COMMON = {
    "loop": {"num_envs": 16, "updates": 4, "random_steps": 4_000, "replay_size": 400_000, "normalize": True},
    "agent": {
        "actor_width": 128,
        "critic_width": 256,
        "depth": 2,
        "critics": 1,
        "layer_norm": True,
        "residual": False,
        "batch_size": 256,
        "n_step": 3,
        "discount": 0.99,
        "learning_rate": 5e-4,
        "target_rate": 0.01,
        "average_rate": 1.0,
        "actor_every": 2,
        "target_every": 1,
        "initial_temperature": 0.03,
        "entropy_per_action": -0.5,
        "precision": "float32",
    },
}
QUICK = {"agent.learning_rate": 1e-3, "agent.target_rate": 0.03}
HARD = QUICK | {
    "loop.num_envs": 32,
    "loop.random_steps": 16_000,
    "loop.replay_size": 1_000_000,
    "agent.average_rate": 0.002,
}
STEADY = QUICK | {"agent.critic_width": 128, "agent.batch_size": 128, "agent.average_rate": 0.002}
EXPERTS = {
    "ball_in_cup_catch": Expert(900, 64_000, 0, STEADY),
    "finger_spin": Expert(900, 256_000, 1, {"loop.num_envs": 8, "agent.average_rate": 0.002}),
    "fish_upright": Expert(900, 384_000, 0, STEADY | {"agent.discount": 0.98}),
    "fish_swim": Expert(750, 768_000, 0, HARD | {"agent.discount": 0.98}, "scripts.make_demos:guided_fish"),
    "hopper_stand": Expert(900, 768_000, 0, HARD),
    "quadruped_run": Expert(850, 1_536_000, 0, HARD | {"agent.discount": 0.98}),
    "cartpole_swingup": Expert(
        850, 96_000, 0, QUICK | {"loop.num_envs": 8, "agent.n_step": 5, "agent.entropy_per_action": -1.0}
    ),
    "cheetah_run": Expert(
        800,
        2_048_000,
        2,
        QUICK
        | {"loop.num_envs": 64, "loop.random_steps": 20_000, "loop.replay_size": 1_000_000}
        | {"agent.actor_width": 256, "agent.n_step": 2, "agent.discount": 0.98},
    ),
    "walker_stand": Expert(950, 192_000, 0, {}),
    "walker_walk": Expert(950, 256_000, 0, {}),
}


def record(task: str, runs: Path) -> jaxgac.Demonstrations:
    expert = EXPERTS[task]
    overrides = COMMON | expert.overrides | {"loop.eval_every": 32_000}
    run = jaxgac.train(
        expert.trains_on or task,
        "sac",
        steps=expert.steps,
        seed=expert.seed,
        overrides=overrides,
        out=runs / task,
    )
    demos = run.record(10, task=task)
    if demos.return_mean < expert.least_return:
        raise SystemExit(
            f"The {task} expert returns {demos.return_mean:.0f}. Try more steps or another seed."
        )
    # The median episode goes first: one-demonstration runs use it, and a lucky one teaches little.
    typical = int(np.argsort(demos.returns)[4])
    return demos.select([typical, *(episode for episode in range(10) if episode != typical)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", default=list(EXPERTS))
    parser.add_argument("--runs", type=Path, default=Path("runs/experts"))
    parser.add_argument("--out", type=Path, default=Path(jaxgac.__file__).parent / "data" / "bundled")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.tasks:
        episodes = record(name, options.runs)
        episodes.save(options.out / f"{name}.npz")
        print(f"{name}: mean return {episodes.return_mean:.1f}, first episode {episodes.returns[0]:.1f}")
