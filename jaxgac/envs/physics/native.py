"""MuJoCo's C engine, called from inside compiled code.

The engine keeps nothing between calls: the whole state travels in the caller's pytree. So the callback is
pure, and a resumed run is exact.
"""

import functools
import math
import os
import threading

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch

from jaxgac.envs.task import STATE_FIELDS, Advance, Physics
from jaxgac.types import Array

_SIMULATIONS_PER_THREAD = 16  # With fewer, waking a thread costs more than it saves.


class _Engine:
    """Steps a fixed number of simulations. Each row in is state and control; each row out is a `Physics`."""

    def __init__(self, model: mujoco.MjModel, size: int) -> None:
        threads = min(math.ceil(size / _SIMULATIONS_PER_THREAD), os.cpu_count() or 1)
        self._batch = Batch(model, size, threads)
        self._blank = self._batch.state.copy()
        self._inputs = [self._batch.bind(name) for name in (*STATE_FIELDS, "ctrl")]
        self._outputs = [self._batch.bind(name) for name in Physics._fields]
        self._lock = threading.Lock()

    def __call__(self, rows: np.ndarray, steps: int) -> np.ndarray:
        with self._lock:
            self._batch.state[:] = self._blank
            column = 0
            for field in self._inputs:
                field[:] = rows[:, column : column + field.shape[1]]
                column += field.shape[1]
            if steps:
                self._batch.step(nstep=steps, stage=mujoco.mjtStage.mjSTAGE_VEL)
            else:
                self._batch.forward(stage=mujoco.mjtStage.mjSTAGE_VEL)
            return np.concatenate([x.reshape(len(rows), -1) for x in self._outputs], 1, dtype=np.float32)


def make_advance(model: mujoco.MjModel) -> Advance:
    data = mujoco.MjData(model)
    shapes = {name: getattr(data, name).shape for name in Physics._fields} | {"xmat": (model.nbody, 3, 3)}
    *borders, width = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    engine = functools.cache(functools.partial(_Engine, model))

    def on_host(packed: Array, steps: int) -> np.ndarray:
        rows = np.asarray(packed).reshape(-1, packed.shape[-1])
        return engine(len(rows))(rows, steps).reshape(*packed.shape[:-1], width)

    def advance(state: dict[str, Array], control: Array, steps: int) -> Physics:
        # One array each way: a callback pays for every argument.
        packed = jax.pure_callback(
            functools.partial(on_host, steps=steps),
            jax.ShapeDtypeStruct((width,), jnp.float32),
            jnp.concatenate([*(state[name] for name in STATE_FIELDS), control]),
            vmap_method="broadcast_all",
        )
        parts = zip(jnp.split(packed, borders), shapes.values(), strict=True)
        return Physics(*(part.reshape(shape) for part, shape in parts))

    return advance
