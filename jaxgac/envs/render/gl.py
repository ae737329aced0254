"""MuJoCo's own renderer, by a callback to the host. Its images are dm_control's."""

import atexit
import concurrent.futures
import copy
import os

import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs.host import call_host
from jaxgac.envs.render import Render, View
from jaxgac.errors import InputError
from jaxgac.types import Array

# An OpenGL context belongs to one thread, and callbacks come from any.
_THREAD = concurrent.futures.ThreadPoolExecutor(1)


class _Camera:
    def __init__(self, view: View, height: int, width: int) -> None:
        self._model, self._camera = copy.copy(view.model), view.camera if view.model.ncam else -1
        buffer = self._model.vis.global_
        buffer.offheight, buffer.offwidth = height, width
        self._data, self._options = mujoco.MjData(self._model), mujoco.MjvOption()
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self._renderer = mujoco.Renderer(self._model, height, width)
        # Until then it must not be collected, at a moment when another may be drawing.
        atexit.register(self._renderer.close)

    def __call__(self, qpos: np.ndarray) -> np.ndarray:
        self._data.qpos[:] = qpos
        mujoco.mj_fwdPosition(self._model, self._data)
        self._renderer.update_scene(self._data, self._camera, self._options)
        return np.moveaxis(self._renderer.render(), -1, 0).ravel()


def make_render(view: View, height: int, width: int) -> Render:
    try:
        camera = _THREAD.submit(_Camera, view, height, width).result()
    except Exception as error:  # Each of the OpenGL libraries fails in its own way.
        raise InputError(
            f"OpenGL does not work here, with MUJOCO_GL={os.environ.get('MUJOCO_GL', '')} ({error}). Set "
            "MUJOCO_GL to egl on a GPU or osmesa without one, or use the raycast renderer, which needs no GL."
        ) from error
    each = np.vectorize(camera, signature="(n)->(m)")

    def render(qpos: Array) -> Array:
        flat = call_host(lambda rows: _THREAD.submit(each, rows).result(), 3 * height * width, qpos)
        return flat.astype(jnp.uint8).reshape(3, height, width)

    return render
