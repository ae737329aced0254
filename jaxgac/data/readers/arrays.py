"""Layouts that are named arrays: in an `.npz`, at the root of an HDF5 file, or in a dict."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxgac.data.demos import FORMAT_VERSION, ORIGIN
from jaxgac.data.episode import Episode
from jaxgac.errors import InputError
from jaxgac.types import named_parts

Arrays = Mapping[str, Any]  # Read key by key: the others may hold pickles.
_OLD_LIMIT = 1000  # Of the Gym tasks behind D4RL and the OPOLO files.


def flat(arrays: Arrays, episode_length: int | None = None) -> Iterator[Episode]:
    """D4RL's keys, which are also those of our own file."""
    if (version := np.asarray(arrays.get("format_version", 1)).tolist()) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"it has format version {version}, not {FORMAT_VERSION}. Upgrade jaxgac.")
    here, reached, actions = arrays["observations"], arrays.get("next_observations"), arrays.get("actions")
    if getattr(actions, "ndim", 0) == 3 == getattr(here, "ndim", 0):  # [episodes, steps, size]
        keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
        stacks = {key: stack for key in keys if (stack := arrays.get(key)) is not None}
        _check_rows(len(here), **stacks)
        for number in range(len(here)):
            yield Episode(**{key: stack[number] for key, stack in stacks.items()}, name=f"episode {number}")
        return
    if "part_names" in arrays:
        names, borders = arrays["part_names"].tolist(), np.cumsum(arrays["part_sizes"])[:-1]
        here, reached = (
            dict(zip(names, np.split(x, borders, 1), strict=True))
            for x in (here, arrays["next_observations"])
        )
    episode = Episode(
        here,
        actions,
        arrays.get("rewards"),
        reached,
        terminals=False if (terminals := arrays.get("terminals")) is None else terminals,
        timeouts=arrays.get("timeouts"),
        origin={
            key: np.asarray(value).astype(str) for key in ORIGIN if (value := arrays.get(key)) is not None
        },
        extras={key: value for key in ("qpos", "next_qpos") if (value := arrays.get(key)) is not None},
        returns=arrays.get("episode_returns"),
    )
    yield episode if episode.timeouts is not None else _with_time_limits(episode, episode_length)


def _with_time_limits(episode: Episode, limit: int | None) -> Episode:
    if np.ndim(episode.terminals) == 0 and limit is None and episode.next_observations is None:
        return episode
    if limit is None and episode.next_observations is not None:
        here, reached = (
            np.hstack([np.reshape(part, (len(part), -1)) for part in named_parts(side).values()])
            for side in (episode.observations, episode.next_observations)
        )
        if here.shape != reached.shape:
            return episode
        jumps = np.append(~np.isclose(here[1:], reached[:-1], 1e-4, 1e-6).all(1), True)
        note = "There are no timeouts, so an episode ends where next_observations is not the following row."
        return episode._replace(timeouts=jumps & (np.ravel(episode.terminals) == 0), notes=(note,))
    ended = (
        np.ravel(episode.terminals) != 0
        if np.ndim(episode.terminals)
        else np.zeros(len(episode.observations), bool)
    )
    rows, limit = np.arange(len(ended)), limit or _OLD_LIMIT
    steps = rows + 1 - np.maximum.accumulate(np.where(np.roll(ended, 1), rows, 0))
    note = f"There are no timeouts, so episodes are cut every {limit:,} steps. --episode_length changes that."
    return episode._replace(timeouts=(steps % limit == 0) & ~ended, notes=(note,))


def stable_baselines(arrays: Arrays) -> Iterator[Episode]:
    yield from _between(np.flatnonzero(arrays["episode_starts"]), arrays["obs"], arrays)


def opolo(arrays: Arrays) -> Iterator[Episode]:
    """`episode_starts` is a pickle, and the last `next_obs` of an episode is a reset. Neither is read."""
    observations, count = arrays["obs"], len(arrays["episode_returns"])
    clock, starts = observations[:, -1], np.arange(count) * (len(observations) // count)
    notes: tuple[str, ...] = ()
    if clock[0] == 1 and (np.isclose(np.diff(clock), -1 / _OLD_LIMIT, atol=1e-6) | (clock[1:] == 1)).all():
        observations, starts = observations[:, :-1], np.flatnonzero(clock == 1)
        notes = ("Dropped the last observation column, which is a clock.",)
    returns = np.add.reduceat(np.ravel(arrays["rewards"]), starts, dtype=float)
    if len(starts) != count or not np.allclose(returns, arrays["episode_returns"], 1e-3, 1e-3):
        raise InputError("its episodes are marked only in a pickle, and neither a clock nor equal lengths.")
    for episode, total in zip(_between(starts, observations, arrays), arrays["episode_returns"], strict=True):
        yield episode._replace(notes=notes, returns=np.array([total]))


def _between(starts: np.ndarray, observations: np.ndarray, arrays: Arrays) -> Iterator[Episode]:
    columns = observations, arrays.get("actions"), arrays.get("rewards")
    _check_rows(len(observations), actions=columns[1], rewards=columns[2])
    borders = np.union1d(starts, [0, len(observations)])
    for number, rows in enumerate(map(slice, borders, borders[1:])):
        seen, actions, rewards = (None if column is None else column[rows] for column in columns)
        yield Episode(seen, actions, rewards, terminals=None, final=False, name=f"episode {number}")


def imitation(arrays: Arrays) -> Iterator[Episode]:
    """`terminal` says only that an episode finished, by a time limit or not."""
    observations, actions = arrays["obs"], arrays["acts"]
    rewards, finished = arrays.get("rews"), arrays.get("terminal")
    borders = [0, *arrays["indices"].tolist(), len(actions)]
    _check_rows(len(actions), rews=rewards)
    _check_rows(len(actions) + len(borders) - 1, obs=observations)
    for k, rows in enumerate(map(slice, borders, borders[1:])):
        yield Episode(
            observations[rows.start + k : rows.stop + k + 1],
            actions[rows],
            None if rewards is None else rewards[rows],
            terminals=None if finished is None or finished[k] else False,
            name=f"episode {k}",
        )


def drqv2(arrays: Arrays) -> Iterator[Episode]:
    """Row 0 is the reset, whose action and reward are padding."""
    observations = arrays["observation"]
    notes = ("DrQ-v2 does not store its action repeat, which is 2 by default. The run's must be the same.",)
    origin = {"renderer": "gl"} if observations.ndim > 2 else None
    yield Episode(
        observations, arrays["action"][1:], arrays["reward"][1:], final=True, origin=origin, notes=notes
    )


def _check_rows(count: int, **columns: Any) -> None:
    for name, column in columns.items():
        if column is not None and len(column) != count:
            raise InputError(f"{name} has {len(column):,} rows, where its episodes need {count:,}.")
