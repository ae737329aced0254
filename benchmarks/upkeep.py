"""What saving costs, and whether memory stays flat:  python -m benchmarks.upkeep

It trains the default run and one ten times as long, and rewrites their table in docs/benchmarks.md.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.publishing import write_table
from jaxgac.training.metrics import read_metrics
from jaxgac.training.presets import read_preset
from jaxgac.training.run import read_result


def measure(steps: int, out: Path) -> tuple[str, ...]:
    command = [sys.executable, "-m", "jaxgac", "train", f"--steps={steps}", f"--out={out}"]
    process, lowest = psutil.Popen(command, stdout=subprocess.DEVNULL), {}
    while process.poll() is None:
        # A save holds a copy of the buffer for a moment. A leak would raise the level between saves.
        if (rows := read_metrics(out)) and (quarter := 4 * rows[-1]["env_steps"] // steps) < 4:
            lowest[quarter] = min(process.memory_info().rss, lowest.get(quarter, sys.maxsize))
        time.sleep(1)
    if not (result := read_result(out)):
        raise SystemExit("The run failed.")
    saving, total = result["save_seconds"], result["seconds"]
    return (
        f"{steps:,}",
        f"{saving:.1f} s of {total:.0f}, or {saving / total:.1%}",
        ", ".join(f"{size / 1e9:.2f}" for size in lowest.values()),
        str(len(list((out / "checkpoints").iterdir()))),
    )


if __name__ == "__main__":
    usual = read_preset("fast").steps["default"]
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(times * usual, Path(folder, str(times))) for times in (1, 10)]
    write_table("upkeep", [("Steps", "Saving", "GB in each quarter", "Checkpoints left"), *rows])
