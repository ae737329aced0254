"""Changes valid files at random, and reports whatever is neither read nor refused with an InputError.

python -m scripts.fuzz [TARGET...] [--seconds=120]
"""

import argparse
import itertools
import random
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import jaxgac
from jaxgac.training.grid import read_grid
from tests.data import writers

_ROOT = Path(__file__).parents[1]
_WORDS = (
    b"",
    b"0",
    b"-1",
    b"1e999",
    b"nan",
    b"true",
    b'"x"',
    b"[]",
    b"{}",
    b"[[1]]",
    b"1.5",
    b"9" * 30,
    b"a.b",
    b"\n",
)


def _copy(name: str) -> Callable[[Path], object]:
    return lambda path: path.write_bytes((_ROOT / name).read_bytes())


def _demos(path: Path) -> None:
    demos = jaxgac.load_demos(path)
    assert np.isfinite(demos.observations).all() and demos.observations.shape == demos.next_observations.shape


# How to write a valid file, and how to read it.
TARGETS: dict[str, tuple[Callable[[Path], object], Callable[[Path], object]]] = {
    **{
        name: (getattr(writers, name), _demos)
        for name in (
            "d4rl",
            "stable_baselines",
            "opolo",
            "imitation_npz",
            "imitation_folder",
            "drqv2",
            "robomimic",
        )
    },
    "csv": (lambda path: writers.frame().head(12).to_csv(path), _demos),
    "parquet": (lambda path: writers.frame().to_parquet(path), _demos),
    "preset": (_copy("jaxgac/configs/paper.toml"), jaxgac.load_settings),
    "sweep": (_copy("jaxgac/configs/sweeps/transfer.toml"), read_grid),
}


def changed(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice((1, 1, 2, 4))):
        words = [*re.finditer(rb'[\w."]+', data)] or [re.match(b"", data)]
        word, place = rng.choice(words), rng.randrange(len(data) + 1)
        start, stop, new = rng.choice(
            [
                (*word.span(), rng.choice(_WORDS)),
                (*word.span(), rng.choice(words)[0]),
                (place, place + 1, rng.randbytes(1)),
                (place, place + rng.randrange(200), b""),
            ]
        )
        data = data[:start] + new + data[stop:]
    return data


def faults(name: str, folder: Path, seeds: Iterable[int]) -> dict[str, int]:
    """Each kind of fault, with a seed that shows it."""
    (write, read), path, found = TARGETS[name], folder / name, {}
    write(path)
    originals = {file: file.read_bytes() for file in (sorted(path.iterdir()) if path.is_dir() else [path])}
    for seed in seeds:
        file = (rng := random.Random(seed)).choice(list(originals))
        file.write_bytes(changed(originals[file], rng))
        try:
            with warnings.catch_warnings(action="ignore"):
                read(path)
        except jaxgac.InputError:
            pass
        except Exception as error:
            found.setdefault(repr(error)[:80], seed)
        file.write_bytes(originals[file])
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", default=list(TARGETS))
    parser.add_argument("--seconds", type=float, default=120, help="For each target.")
    options = parser.parse_args()
    for target in options.targets:
        end, seeds = time.monotonic() + options.seconds, itertools.count()
        with tempfile.TemporaryDirectory() as place:
            result = faults(
                target, Path(place), itertools.takewhile(lambda _, end=end: time.monotonic() < end, seeds)
            )
        print(f"{target}: {next(seeds):,} files, faults: {result or 'none'}", flush=True)
