"""Checks what the readers yield, and joins it into `Demonstrations`."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.episode import Episode
from jaxgac.data.readers import Found
from jaxgac.errors import InputError
from jaxgac.types import Layout, named_parts

_FLAGS = ("terminals", "timeouts")


class _Piece(NamedTuple):
    """Whole episodes, as complete transitions."""

    columns: dict[str, np.ndarray]
    returns: np.ndarray | None
    lengths: np.ndarray  # As logged, before any step was dropped.
    dropped: int
    unsure: bool  # Whether the file cannot tell a terminal from a time limit.
    where: str


def join(found: Iterable[Found], source: str) -> Demonstrations:
    pieces: list[_Piece] = []
    formats: dict[str, None] = {}
    notes: list[str] = []
    origins: dict[str, set[str]] = {}
    layouts, whole = set(), True
    for kind, name, episode in found:
        pieces.append(_complete(episode, f"{episode.name} of {name}" if episode.name else name))
        formats[kind] = None
        notes += episode.notes
        for key, value in (episode.origin or {}).items():
            origins.setdefault(key, set()).update(() if value is None else [str(value)])
        layouts.add(_layout(episode.observations))
        whole &= np.asarray(episode.actions).dtype.kind in "iub"
    if not sum(len(piece.columns["terminals"]) for piece in pieces):
        raise InputError(f"{source} holds no complete transition.")
    if len(layouts - {()}) > 1:
        raise InputError(
            f"The observations in {source} have different parts: {' and '.join(map(str, layouts))}."
        )
    _check_alike(pieces)
    dropped, unsure = sum(piece.dropped for piece in pieces), _infer_terminals(pieces)
    returns: list = [piece.returns for piece in pieces]
    keys = [key for key in pieces[0].columns if all(key in piece.columns for piece in pieces)]
    parts = {key: [piece.columns[key] for piece in pieces] for key in keys}
    columns: dict[str, Any] = {key: x[0] if len(x) == 1 else np.concatenate(x) for key, x in parts.items()}
    if dropped:
        notes.append(
            f"Dropped the last step of {dropped:,} episodes, whose next observation is not in the file."
        )
    if unsure:
        cause = "The file cannot tell a terminal from a time limit"
        notes.append(
            f"{cause}, so the {unsure} episodes that are shorter than the longest count as terminated."
        )
    if "rewards" not in keys and any(x is not None for x in returns):
        notes.append("Dropped the rewards, which only some episodes have.")
    actions = columns.get("actions")
    columns |= {key: " and ".join(sorted(values)) or None for key, values in origins.items()}
    demos = Demonstrations(
        **columns,
        source=source,
        format=", ".join(formats),
        layout=max(layouts),
        dropped=dropped,
        discrete=bool(
            whole and actions is not None and actions.shape[1] == 1 and 0 <= actions.min() < actions.max()
        ),
        notes=tuple(dict.fromkeys(notes)),
    )
    summed = demos.returns
    if summed is not None and not np.array_equal(logged := np.concatenate(returns), summed):
        return dataclasses.replace(demos, episode_returns=logged)
    return demos


def _complete(episode: Episode, where: str) -> _Piece:
    columns = _aligned(episode, where)
    last = np.zeros(len(columns["observations"]), bool)
    last[-1:] = True
    if "terminals" not in columns:
        columns["terminals"] = last & bool(episode.terminals)
    # A log that just stops was cut short.
    columns["timeouts"] = columns.get("timeouts", False) | last & ~columns["terminals"]
    ends = np.flatnonzero(columns["terminals"] | columns["timeouts"])
    lengths, returns, unsure = np.diff(ends, prepend=-1), None, episode.terminals is None
    if "rewards" in columns and len(ends):
        returns = np.add.reduceat(columns["rewards"], ends - lengths + 1, dtype=float)
        if np.shape(episode.returns) == ends.shape and np.isfinite(episode.returns).all():
            returns = episode.returns
    if "next_observations" in columns:
        return _Piece(columns, returns, lengths, 0, unsure, where)

    # Each episode's last step has no successor. The step before it takes over its flags.
    kept = np.delete(np.arange(len(last)), ends)
    here, following = (slice(-1), slice(1, None)) if len(ends) == 1 else (kept, kept + 1)
    steps = {key: array[following if key in _FLAGS else here] for key, array in columns.items()}
    steps["next_observations"] = columns["observations"][following]
    returns = None if returns is None else returns[lengths > 1]
    return _Piece(steps, returns, lengths[lengths > 1], len(ends) - episode.padding, unsure, where)


def _aligned(episode: Episode, where: str) -> dict[str, np.ndarray]:
    """The episode's arrays with one row for each step. A final observation goes into `next_observations`."""
    given = {key: getattr(episode, key) for key in ("actions", "rewards", "next_observations", *_FLAGS)}
    observations = _column("observations", episode.observations, where)
    columns = {
        key: _column(key, values, where)
        for key, values in (given | dict(episode.extras or {})).items()
        if values is not None and not isinstance(values, bool | np.bool_)
    }
    shape, final = observations.shape, episode.final
    if final is None:
        several = any(columns[key][:-1].any() for key in _FLAGS if key in columns)
        final = not (several or "next_observations" in columns or shape[0] in map(len, columns.values()))
    for key, array in columns.items():
        if array.shape != shape if key == "next_observations" else len(array) != shape[0] - final:
            raise InputError(f"In {where}, {key} has shape {array.shape} but observations has {shape}.")
    if final:
        return {"observations": observations[:-1], "next_observations": observations[1:], **columns}
    return {"observations": observations, **columns}


def _infer_terminals(pieces: list[_Piece]) -> int:
    """Where a file cannot say, an episode that finished before the longest one did met no time limit."""
    longest, count = max(piece.lengths.max(initial=0) for piece in pieces), 0
    for piece in pieces:
        if piece.unsure:
            early = np.flatnonzero(piece.columns["timeouts"])[piece.lengths < longest]
            piece.columns["terminals"][early], piece.columns["timeouts"][early] = True, False
            count += len(early)
    return count


def _check_alike(pieces: list[_Piece]) -> None:
    first = pieces[0]
    for piece in pieces[1:]:
        for key in ("observations", "actions"):
            ours, theirs = (
                f"{key} of shape {x.columns[key].shape[1:]}" if key in x.columns else f"no {key}"
                for x in (piece, first)
            )
            if ours != theirs:
                raise InputError(f"There are {ours} in {piece.where}, but {theirs} in {first.where}.")


def _layout(observations: Any) -> Layout:
    parts = named_parts(observations) if isinstance(observations, Mapping) else {}
    return tuple((name, int(np.prod(np.shape(part)[1:]))) for name, part in parts.items())


def _column(key: str, values: Any, where: str) -> np.ndarray:
    try:
        if isinstance(values, Mapping):
            values = np.hstack([np.reshape(part, (len(part), -1)) for part in named_parts(values).values()])
        image = isinstance(values, np.ndarray) and values.dtype == np.uint8 and values.ndim > 2
        flags = key in _FLAGS and getattr(values, "dtype", None) == np.bool_
        with np.errstate(over="ignore"):
            array = np.asarray(values, np.uint8 if image else bool if flags else np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"In {where}, {key} is not an array of numbers: {error}") from error
    scalars = key in (*_FLAGS, "rewards")
    if not array.size or not array.ndim or (scalars and array.size != len(array)):
        raise InputError(f"In {where}, {key} has shape {array.shape}. It needs one row for each transition.")
    if not (image or flags):
        _check_values(key, array.reshape(len(array), -1), where)
    if scalars:
        return array.reshape(-1).astype(bool) if key in _FLAGS else array.reshape(-1)
    return array[:, None] if array.ndim == 1 else array


def _check_values(key: str, rows: np.ndarray, where: str) -> None:
    with np.errstate(all="ignore"):  # One quick pass, since a sum is finite only if its terms are.
        if key not in _FLAGS and np.isfinite(np.einsum("ij->", rows)):
            return
    bad = ~(np.isin(rows, (0, 1)) if key in _FLAGS else np.isfinite(rows))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        wanted = "0 or 1" if key in _FLAGS else "a finite number"
        raise InputError(f"In {where}, row {row} of {key} holds {rows[row, column]}. It must be {wanted}.")
