"""A task: a MuJoCo model and a few pure functions, which every physics backend can run."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import mujoco

from jaxgac.envs import pure
from jaxgac.envs.drawing import draw
from jaxgac.envs.vector import Simulator
from jaxgac.errors import InputError, check_range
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
    reward: Callable[[Physics, Array], Array] | None = None  # Of the state reached, and the action taken.
    substeps: int = 1  # Physics steps in a control step.
    settle_steps: int = 0  # Physics steps without control before an episode begins.
    episode_length: int = 1000
    name: str = "custom"
    terminated: Callable[[Physics], Array] | None = None
    success: Callable[[Physics], Array] | None = None  # Asked at an episode's last step, for reports only.


# (state fields, control, number of physics steps) -> the simulation afterwards, derived fields refreshed.
Advance = Callable[[dict[str, Array], Array, int], Physics]


def simulator(task: Task, backend: str) -> Simulator:
    model, data = task.model, mujoco.MjData(task.model)
    check_range("substeps", task.substeps, 1, 10**4)
    advance = importlib.import_module(f"jaxgac.envs.physics.{backend}").make_advance(
        model
    )  # MJX loads slowly.

    def start(key: Key) -> Physics:
        qpos, qvel = (jnp.asarray(x, jnp.float32) for x in task.start(key))
        if (qpos.shape, qvel.shape) != ((model.nq,), (model.nv,)):
            raise InputError(
                f"{task.name} starts with qpos {qpos.shape} and qvel {qvel.shape}, but its model has "
                f"{model.nq} and {model.nv}."
            )
        act, warm, control = (jnp.zeros(size, jnp.float32) for size in (model.na, model.nv, model.nu))
        return advance(
            {"qpos": qpos, "qvel": qvel, "act": act, "qacc_warmstart": warm}, control, task.settle_steps
        )

    def step(physics: Physics, action: Array, _: Key) -> Physics:
        return advance({name: getattr(physics, name) for name in STATE_FIELDS}, action, task.substeps)

    rules = pure.JaxTask(
        start,
        step,
        task.observe,
        model.actuator_ctrlrange[:, 0],
        model.actuator_ctrlrange[:, 1],
        task.episode_length,
        task.reward,
        task.terminated,
        task.success,
        draw=lambda physics: draw(model, physics.qpos),
        pose=lambda physics: physics.qpos,
        name=task.name,
    )
    fields = {name: getattr(data, name) for name in Physics._fields} | {"xmat": data.xmat.reshape(-1, 3, 3)}
    return pure.simulator(rules, backend, Physics(**fields))
