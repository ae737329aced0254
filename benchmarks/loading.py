"""`load_demos` beside the library that reads the bytes, by time and memory:  python -m benchmarks.loading"""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import jaxgac
from benchmarks.timing import medians

# How far loading raises a fresh process's peak memory (Linux only), over the size of the result.
PEAK = """
import sys, h5py, pandas, pyarrow.parquet, jaxgac.data.loading
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before, demos = peak(), jaxgac.load_demos(sys.argv[1])
print((peak() - before) / sum(array.nbytes for array in demos.arrays().values()))
"""


def read_npz(path: Path) -> list[np.ndarray]:
    with np.load(path) as archive:
        return list(archive.values())


def read_hdf5(path: Path) -> list[np.ndarray]:
    arrays = []
    with h5py.File(path) as file:
        file.visititems(lambda _, node: arrays.append(node[()]) if isinstance(node, h5py.Dataset) else None)
    return arrays


def files(folder: Path, rows: int) -> Iterator[tuple[str, Path, Callable]]:
    """Episodes of 1,000 steps, with 17 observations and 6 actions."""
    rng, step = np.random.default_rng(0), np.arange(rows) % 1000
    shapes = {
        "observations": (rows, 17),
        "next_observations": (rows, 17),
        "actions": (rows, 6),
        "rewards": rows,
    }
    flat = {key: rng.random(shape, np.float32) for key, shape in shapes.items()}
    flat |= {"terminals": step < 0, "timeouts": step == 999}
    np.savez(path := folder / "flat.npz", **flat)
    yield "`.npz`", path, read_npz
    with h5py.File(path := folder / "d4rl.hdf5", "w") as file:
        file.update(flat)
    yield "D4RL", path, read_hdf5
    with h5py.File(path := folder / "minari.hdf5", "w") as file:
        names = {"terminals": "terminations", "timeouts": "truncations"}
        for number, first in enumerate(range(0, rows, 1000)):
            episode = {names.get(key, key): x[first : first + 1000] for key, x in flat.items()}
            episode["observations"] = np.vstack(
                [episode["observations"], episode.pop("next_observations")[-1]]
            )
            file.create_group(f"episode_{number}").update(episode)
    yield "Minari HDF5", path, read_hdf5
    columns = {"episode": np.arange(rows) // 1000, "step": step, "reward": flat["rewards"]}
    for name, key in (("obs", "observations"), ("next_obs", "next_observations"), ("action", "actions")):
        columns |= {f"{name}_{index}": values for index, values in enumerate(flat[key].T)}
    pd.DataFrame(columns).to_parquet(path := folder / "table.parquet")
    yield "Parquet", path, pd.read_parquet
    from pyarrow import csv, table

    csv.write_csv(table(columns), path := folder / "table.csv")
    yield "CSV", path, pd.read_csv


def main() -> None:
    seconds = {}
    print(
        "| Layout | The library | `load_demos` | Ratio | Peak over size | Against a tenth |\n"
        + "|---" * 6
        + "|"
    )
    for rows in (10**5, 10**6):
        with tempfile.TemporaryDirectory() as folder:
            for name, path, read in files(Path(folder), rows):
                theirs, ours = medians([functools.partial(f, path) for f in (read, jaxgac.load_demos)], 3)
                if (tenth := seconds.setdefault(name, ours)) is not ours:
                    peak = float(subprocess.check_output([sys.executable, "-c", PEAK, path]))
                    ratios = " | ".join(f"{x:.1f}" for x in (ours / theirs, peak, ours / tenth))
                    print(f"| {name} | {theirs:.2f} s | {ours:.2f} s | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
