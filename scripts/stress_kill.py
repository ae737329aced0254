"""Kills a run again and again, resumes it each time, and compares its end with an unbroken run's.

    python scripts/stress_kill.py [--kills=30] [--seed=0] [-- TRAIN_FLAGS...]

A third of the kills come during a save, and the others at random moments, start-up included.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp

FLAGS = (
    "--task=cartpole_swingup",
    "--steps=48000",
    "--set=loop.replay_size=8000",
    "--set=loop.eval_episodes=2",
)


def saved_steps(run: Path) -> int:
    return max((int(x.name) for x in run.glob("checkpoints/*") if x.name.isdecimal()), default=0)


def unfinished_saves(run: Path) -> set[tuple[str, int]]:
    try:
        return {(x.name, x.stat().st_ctime_ns) for x in run.glob("checkpoints/*-tmp*")}
    except FileNotFoundError:  # It finished just now.
        return set()


def launch(
    run: Path, flags: Sequence[str], due: Callable[[], bool] = lambda: False, delay: float = 0
) -> bool:
    """Trains until `delay` seconds after `due()`. Returns whether the run was still going then."""
    argv = [
        sys.executable,
        "-m",
        "jaxgac",
        "train",
        *flags,
        "--set=loop.checkpoint_seconds=0",
        f"--out={run}",
    ]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(argv, stdout=log, stderr=log) as process:
        while process.poll() is None and not due():
            time.sleep(0.005)
        time.sleep(delay)
        process.kill()
        log.seek(0)
        if process.wait() > 0:
            raise RuntimeError(log.read())
        return process.returncode < 0


def kill(run: Path, flags: Sequence[str], count: int, rng: random.Random) -> bool:
    steps, leftovers = saved_steps(run), unfinished_saves(run)
    if count % 3 == 0:
        return launch(
            run,
            flags,
            lambda: saved_steps(run) > steps and bool(unfinished_saves(run) - leftovers),
            rng.uniform(0, 0.03),
        )
    if count % 3 == 1:
        return launch(run, flags, lambda: saved_steps(run) > steps, rng.uniform(0, 1.5))
    return launch(run, flags, lambda: True, rng.uniform(0, 10))


def differences(run: Path, other: Path) -> list[str]:
    """The arrays of the last checkpoints that differ in any bit, and the metrics if more than times do."""

    def contents(folder: Path) -> dict:
        last, reader = folder.resolve() / "checkpoints" / str(saved_steps(folder)), ocp.StandardCheckpointer()
        parts = {part: reader.restore(last / part) for part in ("model", "loop", "sample", "failures")}
        rows = [
            json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()
        ]
        arrays = {
            f"{part}.{name}": np.asarray(x).tobytes()
            for part, tree in parts.items()
            for name, x in tree.items()
        }
        return arrays | {"metrics.jsonl": rows}

    ours, theirs = contents(run), contents(other)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("flags", nargs="*", default=FLAGS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        whole, broken, rng = Path(folder, "whole"), Path(folder, "broken"), random.Random(options.seed)
        launch(whole, options.flags)
        outcomes = [
            (kill(broken, options.flags, count, rng), bool(unfinished_saves(broken)))
            for count in range(options.kills)
        ]
        launch(broken, options.flags)
        killed, torn = np.sum(outcomes, 0)
        found = differences(broken, whole)
        print(f"{killed} kills, after {torn} of which half a save lay there. Differences: {found or 'none'}.")
        sys.exit(bool(found))
