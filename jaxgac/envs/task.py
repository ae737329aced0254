"""A task: a MuJoCo model and a few pure functions, which every physics backend can run."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs import pure
from jaxgac.envs.render import View
from jaxgac.envs.vector import Simulator
from jaxgac.errors import InputError, check_name, check_range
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
    more: dict[str, Array] = {}  # noqa: RUF012  # The fields that the task `reads` besides.


STATE_FIELDS = ("qpos", "qvel", "act", "qacc_warmstart")  # The others follow from these.
_PLACED = tuple(f"{kind}_{field}" for kind in ("geom", "site", "cam") for field in ("xpos", "xmat"))
_READABLE = ("xipos", *_PLACED, "qfrc_constraint", "cfrc_ext")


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
    potential: Callable[[Physics], Array] | None = None  # Its rise over a step is added to the reward.
    reads: tuple[str, ...] = ()  # Further fields of `mjx.Data`, for `Physics.more`.
    refresh: bool = True  # If false, derived fields stay as `mj_step` leaves them, which Gymnasium reads.
    camera: int = 0  # For images and videos, if the model has any.


# (state fields, control, number of physics steps) -> the simulation's fields afterwards.
Advance = Callable[[dict[str, Array], Array, int], dict[str, Array]]


def field_shapes(task: Task) -> dict[str, tuple[int, ...]]:
    """Of all that a backend must give."""
    data = mujoco.MjData(task.model)
    for name in task.reads:
        check_name("field", name, _READABLE)
    shapes = {name: getattr(data, name).shape for name in (*Physics._fields[:-1], *task.reads)}
    return {name: (shape[0], 3, 3) if name.endswith("mat") else shape for name, shape in shapes.items()}


def _as_physics(fields: dict[str, Any]) -> Physics:
    more = dict(fields)
    return Physics(*(more.pop(name) for name in Physics._fields[:-1]), more)  # type: ignore[call-arg]


def _make_advance(task: Task, backend: str) -> Advance:
    # MJX loads slowly, so only the backend in use is imported.
    return importlib.import_module(f"jaxgac.envs.physics.{backend}").make_advance(task)


def _at_rest(model: mujoco.MjModel, qpos: Array) -> dict[str, Array]:
    sizes = {"qvel": model.nv, "act": model.na, "qacc_warmstart": model.nv}
    return {"qpos": qpos} | {name: jnp.zeros(size, jnp.float32) for name, size in sizes.items()}


def make_locate(view: View) -> Callable[[Array], dict[str, Array]]:
    """From joint positions to the places of geoms, sites and cameras."""
    unused: Any = None
    advance = _make_advance(Task(view.model, unused, unused, reads=_PLACED), view.backend)
    return lambda qpos: advance(_at_rest(view.model, qpos), jnp.zeros(view.model.nu, jnp.float32), 0)


def simulator(task: Task, backend: str) -> Simulator:
    model, advance = task.model, _make_advance(task, backend)
    check_range("substeps", task.substeps, 1, 10**4)
    check_range("camera", task.camera, 0, max(model.ncam - 1, 0))

    def start(key: Key) -> Physics:
        qpos, qvel = (jnp.asarray(x, jnp.float32) for x in task.start(key))
        if (qpos.shape, qvel.shape) != ((model.nq,), (model.nv,)):
            raise InputError(
                f"{task.name} starts with qpos {qpos.shape} and qvel {qvel.shape}, but its model has "
                f"{model.nq} and {model.nv}."
            )
        state = _at_rest(model, qpos) | {"qvel": qvel}
        return _as_physics(advance(state, jnp.zeros(model.nu, jnp.float32), task.settle_steps))

    def step(physics: Physics, action: Array, _: Key) -> Physics:
        state = {name: getattr(physics, name) for name in STATE_FIELDS}
        return _as_physics(advance(state, action, task.substeps))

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
        pose=lambda physics: physics.qpos,
        name=task.name,
        potential=task.potential,
        view=View(model, task.camera, backend),
    )
    example = {name: np.zeros(shape, np.float32) for name, shape in field_shapes(task).items()}
    return pure.simulator(rules, backend, _as_physics(example))
