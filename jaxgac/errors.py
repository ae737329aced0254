"""Errors that are the user's to fix. The command line prints them without a traceback."""

import difflib
import math
import numbers
from collections.abc import Collection
from typing import Any


class InputError(ValueError):
    """A name, setting or file was refused. The message gives the cause and the fix."""


class TrainingError(RuntimeError):
    """A run could not go on. Its last checkpoint is intact."""


def check_name(kind: str, name: str, valid: Collection[str]) -> None:
    """Refuses a `name` that is not among the `valid` ones, and offers the nearest."""
    if name in valid:
        return
    folded = {other.lower(): other for other in valid}
    nearest = difflib.get_close_matches(str(name).lower(), folded, n=1, cutoff=0.4)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    if len(valid) <= 12 or not nearest:
        hint += f" Choose from: {', '.join(valid)}."
    raise InputError(f"Unknown {kind} {name!r}.{hint}")


def check_range(name: str, value: object, low: int, high: int) -> None:
    """Refuses a `value` that is not a whole number from `low` to `high`."""
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def number(name: str, value: Any) -> float:
    """Reads a finite number, which may be text."""
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a finite number, not {value!r}.")
