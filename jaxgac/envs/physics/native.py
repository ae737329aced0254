"""MuJoCo's C engine, called from inside compiled code.

The engine keeps nothing between calls: the whole state travels in the caller's pytree. So the callback is
pure, and a resumed run is exact.
"""

import collections
import copy
import functools
import math
import queue
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch

from jaxgac.envs.host import call_host
from jaxgac.envs.task import STATE_FIELDS, Advance, Task, field_shapes
from jaxgac.machine import usable_cores
from jaxgac.types import Array

_STEPS_PER_THREAD = 48  # Physics steps in a call. With fewer, waking a thread costs more than it saves.


class _Engine:
    """Steps a fixed number of simulations. Each row in is state and control; each row out, its fields."""

    def __init__(self, task: Task, size: int, steps: int) -> None:
        threads = max(min(size * steps // _STEPS_PER_THREAD, size, usable_cores()), 1)
        self._task, self._steps, self._data = task, steps, mujoco.MjData(task.model)
        # No stage of a step gives the forces on bodies, so they are worked out from what it leaves.
        self._forces = np.zeros((size, task.model.nbody, 6)) if "cfrc_ext" in task.reads else None
        model = copy.copy(task.model)  # An unstable simulation must show, and not jump back to rest.
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET.value
        self._batch = Batch(model, size, threads, persistent=self._forces is not None)
        self._blank = self._batch.state.copy()
        self._inputs = [self._batch.bind(name) for name in (*STATE_FIELDS, "ctrl")]
        self._outputs: list[Any] = [
            self._forces if name == "cfrc_ext" else self._batch.bind(name) for name in field_shapes(task)
        ]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        self._batch.state[:] = self._blank
        column = 0
        for field in self._inputs:
            field[:] = rows[:, column : column + field.shape[1]]
            column += field.shape[1]
        if self._steps:
            stage = mujoco.mjtStage.mjSTAGE_VEL if self._task.refresh else mujoco.mjtStage.mjSTAGE_NONE
            self._batch.step(nstep=self._steps, stage=stage)
        else:
            self._batch.forward()
        for index, forces in enumerate(() if self._forces is None else self._forces):
            mujoco.mj_rnePostConstraint(self._task.model, self._batch.get_data(index, self._data))
            forces[:] = self._data.cfrc_ext
        return np.concatenate([x.reshape(len(rows), -1) for x in self._outputs], 1, dtype=np.float32)


def make_advance(task: Task) -> Advance:
    shapes = field_shapes(task)
    *borders, width = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    idle: dict[tuple[int, int], queue.SimpleQueue] = collections.defaultdict(queue.SimpleQueue)

    def on_host(packed: np.ndarray, steps: int) -> np.ndarray:
        rows = packed.reshape(-1, packed.shape[-1])
        engines = idle[len(rows), steps]  # Devices call at the same time, and each takes its own.
        try:
            engine = engines.get_nowait()
        except queue.Empty:
            engine = _Engine(task, len(rows), steps)
        result = engine(rows)
        engines.put(engine)
        return result.reshape(*packed.shape[:-1], width)

    def advance(state: dict[str, Array], control: Array, steps: int) -> dict[str, Array]:
        inputs = jnp.concatenate([*(state[name] for name in STATE_FIELDS), control])
        packed = call_host(functools.partial(on_host, steps=steps), width, inputs)
        parts = zip(shapes, jnp.split(packed, borders), strict=True)
        return {name: part.reshape(shapes[name]) for name, part in parts}

    return advance
