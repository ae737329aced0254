"""Speed on a GPU or TPU, in under ten minutes:  python -m benchmarks.gpu [--minutes=9]

It prints one JSON line for each figure: the time to a return of 900 on walker_walk, that checkpoint's return
on a CPU, SAC's steps a second on MJX, and those of GAC from pixels at the published size.
It needs only JAX, Flax, Optax, chex, Orbax, absl, MuJoCo and MJX.
Where dm_control is not installed, JAXGAC_MODELS names a copy of its `suite` folder.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax

from benchmarks.timing import Training, medians
from jaxgac.envs import make_env
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.devices import share_gpu_memory
from jaxgac.training.evaluation import make_evaluator
from jaxgac.training.methods import make_learner
from jaxgac.training.presets import read_preset, trusted_settings
from jaxgac.training.program import local
from jaxgac.training.settings import Settings

# Steps a second of brax's SAC on an A100, as published, at one update for 16 steps.
BRAX = {"walker_walk": 6_100, "cheetah_run": 18_800, "cartpole_swingup": 30_900}
SEED = 100


def report(**figures: object) -> None:
    print(json.dumps({"device": jax.devices()[0].device_kind, **figures}), flush=True)


def time_to_900(settings: Settings, options: argparse.Namespace, deadline: float) -> None:
    began = time.perf_counter()
    training = Training(options.task, "gac", settings, options.backend, SEED)
    evaluate = make_evaluator(make_env(options.task, settings.loop.eval_episodes), training.learner)
    curve = [evaluate(local(training.state.model), SEED).return_mean]
    compiled = time.perf_counter()
    while curve[-1] < 900 and (len(curve) == 1 or time.perf_counter() < deadline):
        training.advance(settings.iterations(settings.loop.eval_every))
        curve.append(evaluate(local(training.state.model), SEED).return_mean)
    seconds = time.perf_counter() - compiled
    report(
        backend=options.backend,
        compile_seconds=compiled - began,
        seconds=seconds,
        steps=training.steps,
        reached=curve[-1] >= 900,
        curve=curve,
    )

    with tempfile.TemporaryDirectory() as folder:
        Checkpoints(Path(folder), writable=True).save(training.steps, model=training.state.model)
        command = [sys.executable, *sys.orig_argv[1:], f"--open={folder}"]
        subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)


def open_checkpoint(settings: Settings, options: argparse.Namespace) -> None:
    env, checkpoints = make_env(options.task, settings.loop.eval_episodes), Checkpoints(Path(options.open))
    learner = make_learner("gac", settings, env.spec)
    model = checkpoints.restore(
        checkpoints.latest(), "model", jax.eval_shape(learner.init, jax.random.key(0))
    )
    report(checkpoint_return=make_evaluator(env, learner)(model, SEED).return_mean)


def rate(task: str, settings: Settings, backend: str) -> None:
    training = Training(task, "sac", settings, backend)
    training.advance(training.loop.random_iterations)
    (seconds,) = medians([lambda: training.advance(32)], 3)
    steps = 32 * settings.loop.num_envs / seconds
    report(task=task, backend=backend, steps_per_second=steps, over_brax=steps / BRAX[task])


def pixel_rate(backend: str) -> None:
    task, small = "walker_stand", {"pixels.renderer": "raycast", "loop.replay_size": 20_000}
    preset = read_preset("paper", method="gac", obs="pixels", task=task)
    training = Training(
        task, "gac", settings := trusted_settings(preset.values | small, "gac", "pixels"), backend
    )
    training.advance(training.loop.random_iterations)
    (seconds,) = medians([lambda: training.advance(64)], 3)
    report(task=task, obs="pixels", backend=backend, steps_per_second=64 * settings.stride / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=9, help="No new figure is begun in the last two.")
    parser.add_argument("--task", default="walker_walk", help="The task to imitate.")
    parser.add_argument("--backend", default="mjx")
    parser.add_argument("--set", action="append", default=[], help="KEY=JSON replaces a setting.")
    parser.add_argument("--open", help=argparse.SUPPRESS)
    options, began = parser.parse_args(), time.perf_counter()
    share_gpu_memory()
    changes = {key: json.loads(value) for key, _, value in (item.partition("=") for item in options.set)}
    settings = trusted_settings(read_preset("fast", accelerator=True).values | changes)
    if options.open:
        return open_checkpoint(settings, options)
    time_to_900(settings, options, began + 27 * options.minutes)
    for measure in (*(functools.partial(rate, task, settings) for task in BRAX), pixel_rate):
        if time.perf_counter() < began + 60 * (options.minutes - 2):
            measure(options.backend)


if __name__ == "__main__":
    main()
