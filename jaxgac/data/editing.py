"""Choosing episodes, steps and columns from imperfect logs."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.errors import InputError, check_name
from jaxgac.types import entries

Numbers = str | int | Iterable[int]  # As text, such as "0-4,7".


def listed(items: Any) -> list[str]:
    """Spells out text such as `x, 3-5`, or a list of such."""
    parts = [items] if isinstance(items, str | int) else items
    names = []
    for name in filter(None, (name.strip() for part in parts for name in str(part).split(","))):
        span = re.fullmatch(r"(\d{1,6}) *- *(\d{1,6})", name)
        if span and int(span[1]) > int(span[2]):
            raise InputError(f"The range {name} runs backwards.")
        names += list(map(str, range(int(span[1]), int(span[2]) + 1))) if span else [name]
    return names


def choose(demos: Demonstrations, episodes: Numbers | None, exclude: Numbers | None) -> Demonstrations:
    def numbers(items: Numbers) -> list[int]:
        for name in (names := listed(items)):
            if not name.isdecimal() or int(name) >= demos.episodes:
                raise InputError(
                    f"{demos.source} has episodes 0 to {demos.episodes - 1}, and none is {name}."
                )
        return list(map(int, names))

    chosen = range(demos.episodes) if episodes is None else numbers(episodes)
    unwanted = set(numbers(() if exclude is None else exclude))
    if not (kept := [number for number in chosen if number not in unwanted]):
        raise InputError(f"No episode of {demos.source} is left.")
    return demos.select(kept)


def trim(demos: Demonstrations, steps: str | slice) -> Demonstrations:
    """Keeps a slice of each episode's steps. An episode that loses its end then counts as cut short."""
    if isinstance(steps, str) and (match := re.fullmatch(r"(-?\d+)?:(-?\d+)?", steps.replace(" ", ""))):
        steps = slice(*(None if part is None else int(part) for part in match.groups()))
    if not isinstance(steps, slice) or steps.step not in (None, 1):
        raise InputError(f"Write trim as FIRST:END, such as 10: or 10:-5, not {steps!r}.")
    each = [rows for whole in demos.episode_rows() if len(rows := whole[steps])]
    if not each:
        raise InputError(f"Trimming leaves no step of {demos.source}.")
    kept, last = demos.take(np.concatenate(each)), np.cumsum([len(rows) for rows in each]) - 1
    kept.timeouts[last] = ~kept.terminals[last]
    lost = demos.episodes - len(each)
    return dataclasses.replace(
        kept, notes=kept.notes + (f"Trimming dropped {lost} whole episodes.",) * (lost > 0)
    )


def pick_columns(demos: Demonstrations, columns: Mapping[str, Sequence[str]]) -> Demonstrations:
    """Keeps the named parts or numbered entries of the observation and the action, in the order given."""
    changes: dict[str, Any] = {}
    for role, names in columns.items():
        check_name(f"role, for {demos.format} files,", role, ("obs", "action"))
        if role == "obs":
            if demos.observations.ndim > 2 or not names:
                raise InputError(
                    "--columns=obs=... needs at least one entry, of observations that are vectors."
                )
            places = np.concatenate(
                [entries(demos.layout or (("obs", demos.observations.shape[1]),), x) for x in names]
            )
            changes |= {key: getattr(demos, key)[:, places] for key in ("observations", "next_observations")}
            changes["layout"] = ()
        elif not names or demos.actions is None:
            changes |= {"actions": None, "discrete": False}
        else:
            layout = (("action", demos.actions.shape[1]),)
            changes["actions"] = demos.actions[:, np.concatenate([entries(layout, name) for name in names])]
    return dataclasses.replace(demos, **changes)
