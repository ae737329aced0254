"""The peers' side of `benchmarks.speed`, which runs this file in their own environment.

    peers.py rate sbx|sb3 WIDTH BATCH SECONDS    prints steps a second
    peers.py learn SEED                          prints each evaluation's steps and return, without end

Both train SAC with the library's defaults on dm_control's walker_walk, with one update a step.
"""

import os
import sys
import time
from typing import Any

os.environ["MUJOCO_GL"] = "disable"

import gymnasium
from dm_control import suite
from shimmy import DmControlCompatibilityV0

EVAL_EVERY, EVAL_EPISODES = 8_000, 5


def walker(seed: int) -> gymnasium.Env:
    task = suite.load("walker", "walk", task_kwargs={"random": seed})
    return gymnasium.wrappers.FlattenObservation(DmControlCompatibilityV0(task))


def sac(library: str, seed: int, **options: Any) -> Any:
    if library == "sbx":
        from sbx import SAC
    else:
        from stable_baselines3 import SAC
    return SAC("MlpPolicy", walker(seed), seed=seed, device="cpu", **options)


def rate(library: str, width: int, batch: int, seconds: float) -> float:
    model = sac(library, 0, batch_size=batch, policy_kwargs={"net_arch": [width, width]})
    model.learn(104)  # Past the random steps and compilation.
    began, steps, stride = time.perf_counter(), 0, 4 if width > 256 else 64
    while time.perf_counter() - began < seconds:
        model.learn(stride, reset_num_timesteps=False)
        steps += stride
    return steps / (time.perf_counter() - began)


def learn(seed: int) -> None:
    from stable_baselines3.common.evaluation import evaluate_policy

    model, env = sac("sbx", seed), walker(seed + 10_000)
    while True:
        model.learn(EVAL_EVERY, reset_num_timesteps=False)
        print(model.num_timesteps, evaluate_policy(model, env, EVAL_EPISODES, warn=False)[0], flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "rate":
        print(rate(sys.argv[2], *map(int, sys.argv[3:6])))
    else:
        learn(int(sys.argv[2]))
