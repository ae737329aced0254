"""Reads a sweep's file: `train`'s flags in TOML, where a list is an axis of the grid."""

import hashlib
import itertools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from jaxgac.errors import InputError, check_name
from jaxgac.files import read_toml
from jaxgac.training.planning import Request
from jaxgac.training.presets import flatten

_FLAGS = ("task", "method", "preset", "demos", "num_demos", "steps", "seed", "backend", "reward", "obs")
_PLURALS = {"tasks": "task", "methods": "method", "presets": "preset", "seeds": "seed", "backends": "backend"}
_MAX_RUNS = 100_000


class Cell(NamedTuple):
    """Runs that differ only in their seeds."""

    request: Request
    seeds: list[int]
    choices: dict[str, str]  # Its task, its method and its place on the other axes.
    name: str  # Of its folder.

    def folder(self, sweep: Path, seed: int) -> Path:
        return sweep / self.name / f"seed-{seed}"

    def flags(self) -> list[str]:
        given = {name: getattr(self.request, name) for name in _FLAGS}
        flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
        return flags + [
            f"--set={name}={_text(value)}" for name, value in (self.request.overrides or {}).items()
        ]


def read_grid(path: Path) -> list[Cell]:
    """Each `[[grid]]` table is one more grid, on top of the file's own keys."""
    tree = read_toml(path, "sweep file")
    parts = tree.pop("grid", [{}])
    if not (isinstance(parts, list) and parts and all(isinstance(part, dict) for part in parts)):
        raise InputError(f"In {path}, write each further grid as a [[grid]] table.")
    defaults: dict[str, list] = {"task": ["walker_walk"], "method": ["gac"], "seed": [0]}
    grids = [defaults | _axes(tree) | _axes(part) for part in parts]
    if (size := sum(math.prod(map(len, grid.values())) for grid in grids)) > _MAX_RUNS:
        raise InputError(f"{path} asks for {size:,} runs, and the limit is {_MAX_RUNS:,}.")
    chosen = [
        (dict(zip(grid, values, strict=True)), seeds)
        for grid in grids
        for seeds in [grid.pop("seed")]
        for values in itertools.product(*grid.values())
    ]
    names = dict.fromkeys(name for values, _ in chosen for name in values)
    shown = [
        x for x in names if x in ("task", "method") or len({repr(values.get(x)) for values, _ in chosen}) > 1
    ]
    cells = [_cell(values, seeds, shown) for values, seeds in chosen]
    runs = [(cell.name, repr(seed)) for cell in cells for seed in cell.seeds]
    if len(set(runs)) < len(runs):
        raise InputError(f"{path} lists a run twice, or twice but for its steps. Remove the repeat.")
    return cells


def _axes(tree: dict[str, Any]) -> dict[str, list]:
    axes = {}
    for key, value in flatten(tree).items():
        name = _PLURALS.get(key.lower(), key.lower()).removeprefix("set.")
        if "." not in name:
            check_name("sweep key", name, (*_FLAGS, "set"))
        axes[name] = value if isinstance(value, list) else [value]
        kind = int if name in ("num_demos", "steps", "seed") else str if name in _FLAGS else object
        if not axes[name] or name == "set" or not all(isinstance(x, kind) for x in axes[name]):
            raise InputError(f"In the sweep file, {key} cannot be {value!r}.")
    return axes


def _cell(values: dict[str, Any], seeds: list[int], shown: list[str]) -> Cell:
    """A folder's name depends on its cell alone, so that a grid can grow, and its runs can be extended."""
    overrides = {name: value for name, value in values.items() if name not in _FLAGS}
    request = Request(**{name: values[name] for name in values if name in _FLAGS}, overrides=overrides)
    others = sorted((name, _text(values[name])) for name in values if name not in ("task", "method", "steps"))
    full = "-".join([values["task"], values["method"], *(f"{name}={value}" for name, value in others)])
    name = re.sub(r"[^\w.=-]", "_", full)[:100].lstrip(".-")
    if name != full:
        name += "-" + hashlib.sha256(full.encode()).hexdigest()[:8]
    return Cell(request, seeds, {name: _text(values.get(name, "")) for name in shown}, name)


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
