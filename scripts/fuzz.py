"""Changes valid files at random, and reports whatever is neither read nor refused with an InputError.

python -m scripts.fuzz [TARGET...] [--seconds=120]
"""

import argparse
import functools
import itertools
import logging
import random
import re
import shutil
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

import jaxgac
from jaxgac.data.pickles import read_pickle
from jaxgac.tabular.counterfactuals import rebuild
from jaxgac.tabular.fit import load_fit
from jaxgac.tabular.models import find_family
from jaxgac.training.config import read_config
from jaxgac.training.grid import read_grid
from jaxgac.training.memory import check_run_fits
from jaxgac.training.methods import make_learner
from jaxgac.training.metrics import read_metrics
from tests.data import writers

_ROOT = Path(__file__).parents[1]
_WORDS = (b"", b"\n", b"9" * 30, *b'0 -1 1e999 nan true null "x" [] {} [[1]] 1.5 a.b'.split())
_LAYOUTS = "d4rl stable_baselines opolo imitation_npz imitation_folder drqv2 robomimic"


def _copy(name: str) -> Callable[[Path], object]:
    return lambda path: path.write_bytes((_ROOT / name).read_bytes())


def _demos(source: object) -> None:
    demos = jaxgac.load_demos(source)
    assert np.isfinite(demos.observations).all() and demos.observations.shape == demos.next_observations.shape


def _panel(**columns: list) -> pd.DataFrame:
    return pd.DataFrame(columns | {"period": [0, 1, 2, 3] * 2})


def _write_model(path: Path) -> None:
    path.mkdir()
    shutil.copyfile(_ROOT / "examples/machines.toml", path / "model.toml")
    choices, ages = ["run", "run", "replace", "run"] * 2, [0, 1, 2, 0] * 2
    panel = _panel(firm=[*"aaaabbbb"], action=choices, age=ages, price=[1, 2, 2, 1, 2, 1, 1, 2])
    panel.rename(columns={"period": "year"}).to_csv(path / "panel.csv")


def _write_buses(path: Path) -> None:
    _panel(bus_id=[*"aaaabbbb"], state=[0, 2, 3, 0] * 2, decision=[0, 0, 1, 0] * 2).to_csv(path)


def _read_panel(model: str | Path, panel: Path) -> None:
    family = find_family(model)[1]
    family.read(panel, family.dynamics)


def _write_estimate(path: Path) -> None:
    _write_model(model := path.with_name("inputs"))
    jaxgac.estimate(model / "model.toml", model / "panel.csv", max_iterations=0, out=path)
    for table in path.glob("coefficients.*"):
        table.unlink()


def _read_estimate(path: Path) -> None:
    rebuild(fit := load_fit(path), None, {})
    assert repr(fit)


def _write_run(path: Path) -> None:
    zipfile.ZipFile(_ROOT / "tests/training/run_v4.zip").extractall(path, ["config.json", "metrics.jsonl"])


def _read_run(path: Path) -> None:
    config, _ = read_config(path), read_metrics(path)
    check_run_fits(
        config.settings, make_learner(config.method, config.settings, config.spec), config.hardware
    )


# How to write a valid file or folder, and how to read it.
TARGETS: dict[str, tuple[Callable[[Path], object], Callable[[Path], object]]] = {
    **{name: (getattr(writers, name), _demos) for name in _LAYOUTS.split()},
    **{
        f"minari_{kind}": (
            functools.partial(writers.minari, data_format=kind),
            lambda x: _demos(x / "toy-v0"),
        )
        for kind in ("hdf5", "arrow", "parquet")
    },
    "own": (lambda path: jaxgac.load_demos(writers.FLAT).save(path), _demos),
    "pickle": (writers.pickled_buffer, lambda path: _demos(read_pickle(path))),
    "csv": (lambda path: writers.frame().head(12).to_csv(path), _demos),
    "parquet": (lambda path: writers.frame().to_parquet(path), _demos),
    "preset": (_copy("jaxgac/configs/paper.toml"), jaxgac.load_settings),
    "sweep": (_copy("jaxgac/configs/sweeps/transfer.toml"), read_grid),
    "model": (_write_model, lambda path: _read_panel(path / "model.toml", path / "panel.csv")),
    "buses": (_write_buses, functools.partial(_read_panel, "rust_bus")),
    "estimate": (_write_estimate, _read_estimate),
    "run": (_write_run, _read_run),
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
    with warnings.catch_warnings(action="ignore"):
        write(path)
    read(path)
    originals = {file: file.read_bytes() for file in (path, *sorted(path.rglob("*"))) if file.is_file()}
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
    logging.disable()
    for target in options.targets:
        end, seeds = time.monotonic() + options.seconds, itertools.count()
        with tempfile.TemporaryDirectory() as place:
            result = faults(
                target, Path(place), itertools.takewhile(lambda _, end=end: time.monotonic() < end, seeds)
            )
        print(f"{target}: {next(seeds):,} files, faults: {result or 'none'}", flush=True)
