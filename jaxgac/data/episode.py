"""What a reader yields: arrays as a file holds them, before any check."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Episode(NamedTuple):
    """One episode of T steps or, where flags mark their ends, several that lie end to end.

    Attributes:
        observations: T rows, or T + 1 with the final one. A dict is joined in its own order.
        terminals: whether the task itself ended, for the last row or for each. None if the file cannot say.
        timeouts: for each row, whether its episode was cut short there.
        final: whether `observations` has the final row. By default, its length beside the others' tells.
        name: how messages point to it within its file.
        origin: what the file says of its `task`, `backend` and `action_repeat`.
        notes: what the reader left out or assumed.
        padding: rows at the ends of episodes that hold only a final observation.
        extras: further arrays of T rows, which are kept.
        returns: of each episode, where the file states them.
    """

    observations: Any
    actions: Any = None
    rewards: Any = None
    next_observations: Any = None
    terminals: Any = False
    timeouts: Any = None
    final: bool | None = None
    name: str = ""
    origin: Mapping[str, Any] | None = None
    notes: tuple[str, ...] = ()
    padding: int = 0
    extras: Mapping[str, Any] | None = None
    returns: Any = None
