"""A task: a model and three pure functions, which every physics backend can run."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco

from jaxgac.types import Array, Key


class Physics(NamedTuple):
    """The fields of one simulation that tasks may read, named and shaped as in `mjx.Data`."""

    qpos: Array
    qvel: Array
    act: Array
    qacc_warmstart: Array  # Kept so that the next step depends on this tuple alone.
    xpos: Array
    xmat: Array
    sensordata: Array


STATE_FIELDS = ("qpos", "qvel", "act", "qacc_warmstart")  # The others follow from these.


class Task(NamedTuple):
    """One simulation's rules. The environment adds the batch axis."""

    model: mujoco.MjModel
    start: Callable[[Key], tuple[Array, Array]]  # Draws qpos and qvel.
    observe: Callable[[Physics], dict[str, Array]]  # Parts are joined in the order written.
    reward: Callable[[Physics, Array], Array]  # Of the state reached, and the action that led there.
    substeps: int = 1  # Physics steps in a control step.
    settle_steps: int = 0  # Physics steps without control before an episode begins.
    episode_length: int = 1000
    name: str = "custom"


# (state fields, control, number of physics steps) -> the simulation afterwards, derived fields refreshed.
Advance = Callable[[dict[str, Array], Array, int], Physics]
