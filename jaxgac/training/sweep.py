"""`sweep`: a grid of runs, spread over the cores or devices of one machine."""

import collections
import dataclasses
import json
import logging
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from jaxgac.errors import InputError
from jaxgac.files import write_text
from jaxgac.machine import usable_cores
from jaxgac.text import columns
from jaxgac.training.devices import Hardware
from jaxgac.training.folder import locked
from jaxgac.training.grid import Cell, read_grid
from jaxgac.training.planning import plan_run
from jaxgac.training.run import read_result
from jaxgac.training.signals import deferred_signals

logger = logging.getLogger(__name__)
SWEEP_FILE = "sweep.json"
_PROBE = "from jaxgac.training.devices import find_hardware; print(*vars(find_hardware()).values())"


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One cell of the grid. `returns` has each seed's final mean return, or None if there is none."""

    choices: dict[str, str]
    seeds: list[int]
    returns: list[float | None]
    demo_return: float | None
    runs: list[str]
    unfinished: list[str]


class Sweep(NamedTuple):
    cells: list[Outcome]

    def __repr__(self) -> str:
        def show(value: float | None) -> str:
            return "-" if value is None else f"{value:.1f}"

        rows = [(*self.cells[0].choices, "demos", "each seed", "median")]
        for cell in self.cells:
            known = [value for value in cell.returns if value is not None]
            each = ", ".join(
                "failed" if run in cell.unfinished else show(x)
                for run, x in zip(cell.runs, cell.returns, strict=True)
            )
            median = statistics.median(known) if known else None
            rows.append((*cell.choices.values(), show(cell.demo_return), each, show(median)))
        return columns(rows)


class _Slot(NamedTuple):
    """A share of the machine, which trains one job at a time."""

    cores: set[int] | None = None
    environment: tuple[tuple[str, str], ...] = ()


def sweep(file: str | os.PathLike, out: str | os.PathLike, *, workers: int | None = None) -> Sweep:
    """Trains every run of the grid in `file` that `out` does not already hold in finished form.

    Runs are separate processes: one on each core, or on each GPU with all its seeds in one program. A run
    that fails stops no other. `workers` limits how many go at once.
    """
    cells, folder = read_grid(Path(file).expanduser()), Path(out).expanduser()
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    if not (folder / SWEEP_FILE).exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} exists and is not a sweep. Choose a new or empty folder for --out.")
    hardware = _probe()
    pending = {
        cell.name: [seed for seed in cell.seeds if _is_pending(cell, seed, folder, hardware)]
        for cell in cells
    }
    jobs = [
        (cell, seeds)
        for cell in cells
        for seeds in (
            [pending[cell.name]] if hardware.accelerator else [[seed] for seed in pending[cell.name]]
        )
        if seeds
    ]
    logger.info(
        "%d of %d runs are still to train.", sum(map(len, pending.values())), sum(len(x.seeds) for x in cells)
    )
    with locked(folder):
        (folder / SWEEP_FILE).touch()
        _run_jobs(jobs, folder, _slots(hardware, min(workers or len(jobs), len(jobs))) if jobs else [])
        result = Sweep([_outcome(cell, folder) for cell in cells])
        write_text(
            folder / SWEEP_FILE, json.dumps(list(map(dataclasses.asdict, result.cells)), indent=2) + "\n"
        )
    return result


def _probe() -> Hardware:
    """Asks another process, because the first to open a TPU keeps it."""
    done = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(f"Cannot open the devices: {done.stderr.strip().rpartition('Error: ')[2]}")
    platform, count = done.stdout.split()[-2:]
    return Hardware(platform, int(count))


def _is_pending(cell: Cell, seed: int, folder: Path, hardware: Hardware) -> bool:
    """Also checks the request, so that a mistake anywhere in the grid is refused before anything trains."""
    request, run = cell.request._replace(seed=seed), cell.folder(folder, seed)
    config = plan_run(request, run, hardware).config
    return (read_result(run) or {}).get("env_steps") != config.env_steps


def _slots(hardware: Hardware, most: int) -> list[_Slot]:
    if hardware.platform == "gpu":
        names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(hardware.devices)))).split(",")
        return [_Slot(None, (("CUDA_VISIBLE_DEVICES", name),)) for name in names[:most]]
    if hardware.accelerator:
        return [_Slot()]
    count = min(usable_cores(), most)
    if not hasattr(os, "sched_getaffinity"):
        return [_Slot()] * count
    cores = sorted(os.sched_getaffinity(0))
    return [_Slot(set(cores[index::count])) for index in range(count)]


def _run_jobs(jobs: list[tuple[Cell, list[int]]], folder: Path, slots: list[_Slot]) -> None:
    waiting, stopping = collections.deque(jobs), False
    running: dict[int, tuple[subprocess.Popen, Path]] = {}
    with deferred_signals() as caught:
        while running or (waiting and not caught):
            for index, slot in enumerate(slots):
                if index in running and (status := running[index][0].poll()) is not None:
                    log = running.pop(index)[1]
                    lines = log.read_text(errors="replace").strip().splitlines() or [f"exit status {status}"]
                    logger.info("%s %s: %s", "Stopped" if status else "Finished", log, lines[-1])
                if index not in running and waiting and not caught:
                    running[index] = _launch(*waiting.popleft(), folder, slot)
            if caught and not stopping:
                stopping = True
                for process, _ in running.values():
                    process.terminate()  # Each saves before it exits.
            time.sleep(0.05)


def _launch(cell: Cell, seeds: list[int], folder: Path, slot: _Slot) -> tuple[subprocess.Popen, Path]:
    out = folder / cell.name
    out.mkdir(exist_ok=True)
    log = out / f"seed-{seeds[0]}.log"
    argv = [
        sys.executable,
        "-m",
        "jaxgac",
        "train",
        *cell.flags(),
        f"--out={out}",
        f"--seeds={','.join(map(str, seeds))}",
    ]
    with log.open("a") as file:
        process = subprocess.Popen(argv, stdout=file, stderr=file, env=os.environ | dict(slot.environment))
    if slot.cores:  # Python is still starting, so no thread pool has been sized yet.
        os.sched_setaffinity(process.pid, slot.cores)
    return process, log


def _outcome(cell: Cell, folder: Path) -> Outcome:
    runs = [cell.folder(folder, seed) for seed in cell.seeds]
    results = [read_result(run) or {} for run in runs]
    return Outcome(
        cell.choices,
        cell.seeds,
        [result.get("return_mean") for result in results],
        next((result["demo_return"] for result in results if result), None),
        list(map(str, runs)),
        [str(run) for run, result in zip(runs, results, strict=True) if not result],
    )
