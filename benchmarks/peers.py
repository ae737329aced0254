"""The peers' side of `benchmarks.speed`, which runs this file in their own environment.

    peers.py rate sbx|sb3 WIDTH BATCH SECONDS    prints steps a second
    peers.py td3 sbx|sb3 SECONDS                 the same for TD3, at the size of OPOLO's `paper` preset
    peers.py learn SEED                          prints each evaluation's steps and return, without end

They keep the library's defaults, with one update a step. SAC is on dm_control's walker_walk, and TD3 on
Gymnasium's HalfCheetah-v5.
"""

import importlib
import os
import sys
import time
import warnings
from typing import Any

os.environ["MUJOCO_GL"] = "disable"

import gymnasium
from dm_control import suite
from shimmy import DmControlCompatibilityV0

EVAL_EVERY, EVAL_EPISODES = 8_000, 5


def walker(seed: int) -> gymnasium.Env:
    task = suite.load("walker", "walk", task_kwargs={"random": seed})
    return gymnasium.wrappers.FlattenObservation(DmControlCompatibilityV0(task))


def make(library: str, algorithm: str, seed: int, **options: Any) -> Any:
    module = importlib.import_module({"sbx": "sbx", "sb3": "stable_baselines3"}[library])
    warnings.simplefilter("ignore", DeprecationWarning)  # With SBX loaded, dm_control prints one every step.
    env = walker(seed) if algorithm == "SAC" else gymnasium.make("HalfCheetah-v5")
    return getattr(module, algorithm)("MlpPolicy", env, seed=seed, device="cpu", **options)


def rate(library: str, algorithm: str, widths: list[int], batch: int, seconds: float) -> float:
    model = make(library, algorithm, 0, batch_size=batch, policy_kwargs={"net_arch": widths})
    model.learn(104)  # Past the random steps and compilation.
    began, steps, stride = time.perf_counter(), 0, 4 if batch > 256 else 64
    while time.perf_counter() - began < seconds:
        model.learn(stride, reset_num_timesteps=False)
        steps += stride
    return steps / (time.perf_counter() - began)


def learn(seed: int) -> None:
    from stable_baselines3.common.evaluation import evaluate_policy

    model, env = make("sbx", "SAC", seed), walker(seed + 10_000)
    while True:
        model.learn(EVAL_EVERY, reset_num_timesteps=False)
        print(model.num_timesteps, evaluate_policy(model, env, EVAL_EPISODES, warn=False)[0], flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "rate":
        print(rate(sys.argv[2], "SAC", [int(sys.argv[3])] * 2, *map(int, sys.argv[4:6])))
    elif sys.argv[1] == "td3":
        print(rate(sys.argv[2], "TD3", [400, 300], 100, int(sys.argv[3])))
    else:
        learn(int(sys.argv[2]))
