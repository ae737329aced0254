"""Tables with one row for each step: CSV, Parquet, Stata or a DataFrame."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from jaxgac.data.episode import Episode
from jaxgac.errors import InputError
from jaxgac.tables import Table, TableSource, canonical, read_table

# The names that each role has by default. A vector's columns are numbered, or one column holds it whole.
_VECTORS = {"obs": "obs|observations?", "next_obs": "next_obs|next_observations?", "action": "actions?"}
_SCALARS = {
    "episode": ("episode", "episode_id"),
    "step": ("step", "timestep"),
    "reward": ("reward", "rewards"),
    "terminated": ("terminated", "terminal", "terminals"),
    "truncated": ("truncated", "timeout", "timeouts"),
    "done": ("done", "dones"),
}
_FLAGS = [(0, "false", "no"), (1, "true", "yes")]


def read(source: TableSource, columns: Mapping[str, Sequence[str]]) -> Iterator[Episode]:
    """`columns` gives a role other columns than its default ones. A number there stands for `obs_NUMBER`."""
    given = {
        role: [canonical(f"{role}_{name}" if name.isdecimal() else name) for name in names]
        for role, names in columns.items()
    }
    measured = [re.escape(name) for role in (*_VECTORS, "reward") for name in given.get(role, ())]
    measured += [rf"(?:{pattern})_?\d*" for role, pattern in _VECTORS.items() if role not in given]
    measured += [re.escape(f"next_{name}") for name in given.get("obs", ())]
    table = read_table(
        source,
        [name for names in given.values() for name in names],
        [name for role, names in _SCALARS.items() if role not in given for name in names],
        numeric="|".join([*measured, "rewards?", "step", "episode", "terminated", "truncated"]),
    )
    names = {role: [name for name in own if name in table.columns][:1] for role, own in _SCALARS.items()}
    names |= {
        role: _numbered(table, pattern) for role, pattern in _VECTORS.items() if role not in given
    } | given
    if not names["obs"]:
        raise InputError(
            f"{table.source} has no columns obs_0, obs_1... Name its own with --columns=obs=A,B,C."
        )
    if "obs" in given and "next_obs" not in given:
        following = [f"next_{name}" for name in given["obs"]]
        names["next_obs"] = following if set(following) <= set(table.columns) else []
    yield _episodes(table, names)


def _numbered(table: Table, pattern: str) -> list[str]:
    found = {
        int(match[1] or 0): name
        for name in table.columns
        if (match := re.fullmatch(rf"(?:{pattern})_?(\d*)", name))
    }
    if found and (missing := set(range(min(min(found), 1), min(max(found), 10**6))) - set(found)):
        raise InputError(
            f"{table.source} has the column {found[max(found)]}, but none numbered {min(missing)}."
        )
    return [found[number] for number in sorted(found)]


def _episodes(table: Table, names: Mapping[str, list[str]]) -> Episode:
    table, last = _in_order(table, names)
    # An episode's last row may hold nothing but its final observation.
    blank = [pd.isna(table.columns[name]) for name in names["action"] or names["reward"]]
    padding = last & np.logical_and.reduce(blank) if blank else np.zeros(len(table), bool)
    steps = table.take(~padding) if padding.any() else table

    def column(role: str) -> np.ndarray | None:
        if not names[role]:
            return None
        values = (
            _vectors(steps, names[role]) if role in (*_VECTORS, "reward") else _flags(steps, names[role][0])
        )
        if steps is table:
            return values
        whole = np.zeros((len(table), *values.shape[1:]), values.dtype)
        whole[~padding] = values
        return whole

    terminals = column("terminated")
    if terminals is not None:
        terminals = terminals | padding & np.roll(terminals, 1)
        if (early := terminals & ~last & ~np.roll(padding, -1)).any():
            table.refuse(early.argmax(), f"{names['terminated'][0]} is set, but its episode goes on.")
    elif (done := column("done")) is not None and (cut := column("truncated")) is not None:
        terminals = done & ~cut | padding & np.roll(done & ~cut, 1)
    return Episode(
        _vectors(table, names["obs"]),
        _whole(column("action")),
        column("reward"),
        None if padding.any() else column("next_obs"),
        terminals=(None if names["done"] else False) if terminals is None else terminals & last,
        timeouts=last if terminals is None else last & ~terminals,
        final=False,
        padding=int(padding.sum()),
    )


def _in_order(table: Table, names: Mapping[str, list[str]]) -> tuple[Table, np.ndarray]:
    """Sorts the rows by episode and step, and marks each episode's last."""
    step = table.integers(names["step"][0]) if names["step"] else None
    if names["episode"]:
        label = table.columns[names["episode"][0]]
        episode = (
            table.numbers(names["episode"][0])
            if label.dtype.kind in "iuf"
            else table.identifiers(names["episode"][0])
        )
    elif step is not None:
        episode = np.cumsum(step == step.min())
    else:
        ends = [_flags(table, name) for role in ("terminated", "truncated", "done") for name in names[role]]
        episode = np.append(0, np.cumsum(np.any(ends, 0))[:-1]) if ends else np.zeros(len(table))
    onward = np.diff(episode)
    if ((onward < 0) | (onward == 0) & (step is not None and np.diff(step) < 0)).any():
        order = np.lexsort((episode,) if step is None else (step, episode))
        table, episode, step = table.take(order), episode[order], None if step is None else step[order]
    last = np.append(np.diff(episode) != 0, True)
    if step is not None and (wrong := (np.diff(step) != 1) & ~last[:-1]).any():
        row = wrong.argmax()
        cause = "comes twice" if step[row] == step[row + 1] else f"follows step {step[row]}"
        table.refuse(row + 1, f"step {step[row + 1]} {cause} in its episode.")
    return table, last


def _whole(actions: np.ndarray | None) -> np.ndarray | None:
    """A spreadsheet keeps no types, so only the values can show that actions are discrete."""
    return (
        actions.astype(int)
        if actions is not None and actions.shape[1] == 1 and not (actions % 1).any()
        else actions
    )


def _flags(table: Table, name: str) -> np.ndarray:
    return table.choices(name, _FLAGS).astype(bool)


def _vectors(table: Table, names: list[str]) -> np.ndarray:
    first = table.columns[names[0]]
    if len(names) == 1 and (np.ndim(first[0]) or str(first[0]).lstrip().startswith("[")):
        return _lists(table, names[0])
    columns = np.empty((len(names), len(table)), np.float32)
    for column, name in zip(columns, names, strict=True):
        values = table.columns[name]
        clean = values.dtype.kind == "f" and np.isfinite(values).all()
        column[:] = values if clean else table.numbers(name)
    return columns.T


def _lists(table: Table, name: str) -> np.ndarray:
    """Parquet keeps a vector in one cell. pandas writes it to CSV as text, cut short if it is long."""
    cells = [
        cell.strip("[] ").replace(",", " ").split() if isinstance(cell, str) else cell
        for cell in table.columns[name]
    ]
    try:
        return np.array(cells, np.float32)
    except ValueError:
        row = next(
            (i for i, x in enumerate(cells) if np.shape(x) != np.shape(cells[0]) or "..." in list(x)), 0
        )
        table.refuse(row, f"{name} is not a whole list of numbers, as long as the other rows'.")
