"""`load_demos`: from any source of demonstrations to checked arrays."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxgac.data import editing, readers
from jaxgac.data.demos import Demonstrations, bundled_demos
from jaxgac.data.joining import join
from jaxgac.errors import check_name, check_range

DemoSource = str | os.PathLike | Mapping[str, Any] | Sequence[Any] | np.ndarray | Demonstrations
_ROLES = ("obs", "action", "next_obs", "episode", "step", "reward", "terminated", "truncated", "done")
_TABLES = {"csv", "parquet", "stata", "DataFrame"}


def load_demos(
    source: DemoSource,
    num_demos: int | None = None,
    *,
    episodes: editing.Numbers | None = None,
    exclude: editing.Numbers | None = None,
    trim: str | slice | None = None,
    columns: Mapping[str, Any] | None = None,
    episode_length: int | None = None,
) -> Demonstrations:
    """Reads and checks demonstrations. The layout is recognised from the contents, and nothing is unpickled.

    Args:
        source: a file, a folder, a task's name for its bundled ones, a DataFrame, a dict of arrays with
            D4RL's keys, an array of one episode's observations, or a list of any of these.
        num_demos: keeps only so many of the chosen episodes, from the first.
        episodes: the episodes to keep, numbered from 0: a list, or text such as `0-4,7`.
        exclude: the episodes to leave out, numbered as in the source.
        trim: the steps to keep of each episode: a slice, or text such as `10:-5`.
        columns: for `obs` and `action`, their entries in the simulator's order: numbers, names of parts, or a
            table's columns. A table's other roles, such as `episode`, can be named too.
        episode_length: the time limit, for flat arrays without `timeouts`.
    """
    roles = {role: editing.listed(names) for role, names in (columns or {}).items()}
    for role in roles:
        check_name("column role", role, _ROLES)
    if episode_length is not None:
        check_range("episode_length", episode_length, 1, 10**9)
    demos = _read(source, readers.Options(roles, episode_length))
    if roles and (isinstance(source, Demonstrations) or not _TABLES.issuperset(demos.format.split(", "))):
        demos = editing.pick_columns(demos, roles)
    if episodes is not None or exclude is not None:
        demos = editing.choose(demos, episodes, exclude)
    if num_demos is not None:
        check_range(f"num_demos, for {demos.source},", num_demos, 1, demos.episodes)
        demos = demos.select(list(range(num_demos)))
    return demos if trim is None else editing.trim(demos, trim)


def _read(source: DemoSource, options: readers.Options) -> Demonstrations:
    if isinstance(source, Demonstrations):  # Its arrays may have been changed, or made by hand.
        checked = join(readers.read(source.arrays(), source.source, options), source.source)
        return dataclasses.replace(source, **checked.arrays())  # type: ignore[arg-type]
    name, bundled = Demonstrations.source, bundled_demos()
    if isinstance(source, str) and source in bundled:
        source, name = bundled[source], f"the bundled {source} demonstrations"
    elif isinstance(source, str | os.PathLike):
        name, path = str(source), Path(source).expanduser()
        if not path.exists() and not path.suffix and len(path.parts) == 1:
            check_name("demonstration file or task", path.name, bundled)
    return join(readers.read(source, name, options), name)
