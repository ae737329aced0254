"""Learning from pixels. Run it on an idle machine.

    MUJOCO_GL=osmesa python -m benchmarks.pixels speed [--torch=PYTHON]
    python -m benchmarks.pixels learning [PATTERN...]

`speed` needs OSMesa, and a Python that has PyTorch. `learning` trains each matching experiment (such as
`walker_stand/gac`) that is not yet in results/pixels.json, one at a time. Each rewrites its table in
docs/benchmarks.md.
"""

import argparse
import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

import jaxgac
from benchmarks import experiments
from benchmarks.publishing import read_results, write_table
from benchmarks.speed import against
from benchmarks.timing import Training, medians
from jaxgac.agents import make_drq
from jaxgac.types import Batch

TASK = "walker_stand"
# The least return, or the least share of the demonstrations', and the most minutes.
AIMS = {
    "cartpole_swingup/drqv2": (750, 40),
    "walker_stand/drqv2": (750, 40),
    "cartpole_swingup/gac": (0.85, 40),
    "walker_stand/gac": (0.85, 40),
    "walker_walk/gac": (0.8, 120),
    "walker_stand/dac": None,
}
SEEDS = {"walker_walk/gac": 301}  # Its length and its buffer were chosen after a run on seed 300.


def speed(torch: str) -> Iterator[tuple[str, str, str]]:
    view, poses = jaxgac.make_env(TASK).simulator.view, jaxgac.load_demos(TASK, 1).qpos[:64:8]
    cameras = [jax.jit(jax.vmap(view.renderer(name, 84, 84))) for name in ("raycast", "gl")]
    ours, theirs = 1e3 * np.array(medians([functools.partial(x, poses) for x in cameras], 5)) / len(poses)
    yield (
        "An 84 x 84 frame",
        f"`raycast` {ours:.1f} ms, `gl` {theirs:.0f} ms: {theirs / ours:.0f} times",
        against("10 times", theirs >= 10 * ours),
    )

    settings = jaxgac.load_settings("paper", {"pixels.renderer": "raycast"}, method="drqv2")
    agent = make_drq(settings.agent, jaxgac.make_env(TASK, pixels=settings.pixels).spec)
    images = np.random.default_rng(0).integers(256, size=(2, 256, 9, 84, 84), dtype=np.uint8)
    ones = np.ones(256, "f")
    batch = jax.device_put(Batch(images[0], np.zeros((256, 6), "f"), ones, 0.97 * ones, images[1]))
    key = jax.random.key(0)
    (ours,) = medians([functools.partial(jax.jit(agent.update), jax.jit(agent.init)(key), batch, key)], 5)
    theirs = float(subprocess.check_output([torch, "-P", Path(__file__).with_name("torch_drq.py")]))
    yield (
        "A DrQ-v2 update, `paper`",
        f"{ours:.2f} s, PyTorch {theirs:.2f} s: {theirs / ours:.2f} times",
        against("2 times", theirs >= 2 * ours),
    )

    runs = [
        Training(TASK, x, jaxgac.load_settings(method=x, obs="pixels", task=TASK)) for x in ("gac", "drqv2")
    ]
    for run in runs:
        run.advance(run.loop.random_iterations)
    gac, drq = medians([functools.partial(run.advance, 32) for run in runs], 21)
    steps = 32 * runs[0].loop.settings.stride
    yield (
        "A GAC step against a DrQ-v2 step, `fast`",
        f"{steps / gac:.0f} and {steps / drq:.0f} steps/s: {gac / drq:.2f} times",
        against("1.15 times", gac <= 1.15 * drq),
    )


def grid(experiment: str) -> dict:
    task, method = experiment.split("/")
    return {"task": task, "method": method, "obs": "pixels"}


def minutes(folder: Path) -> dict:
    return {"minutes": round(jaxgac.load(folder).result["seconds"] / 60, 1)}


def learning_rows() -> Iterator[tuple[str, ...]]:
    for run in read_results("pixels"):
        aim, share = AIMS[run["experiment"]], run["return_mean"] / (run["demo_return"] or 1)
        verdict = aim and against(
            f"{aim[0]} in {aim[1]} minutes", share >= aim[0] and run["minutes"] <= aim[1]
        )
        reached = f"{run['return_mean']:.0f}" + (
            f", or {share:.2f} of the demonstrations'" if run["demo_return"] else ""
        )
        yield f"`{run['experiment']}`", f"{run['steps']:,}", f"{run['minutes']:.0f}", reached, verdict or ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("speed", "learning"))
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--torch", default=sys.executable)
    options = parser.parse_args()
    if options.part == "speed":
        write_table("pixel speed", [("Work", "Measured", "Aim"), *speed(options.torch)])
    else:
        for name in AIMS:  # A sweep of one run gives it every core.
            alone = argparse.Namespace(patterns=options.patterns, out=Path("runs", "pixels"))
            seed = SEEDS.get(name, experiments.FIRST_SEED)
            experiments.train("pixels", {name: 1}, grid, alone, minutes, seed)
        write_table("pixel learning", [("Run", "Steps", "Minutes", "Return", "Aim"), *learning_rows()])
