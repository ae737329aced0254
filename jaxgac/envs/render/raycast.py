"""Images by casting rays, in pure JAX: no OpenGL, and on any device.

It draws no shadows, reflections or tendons. A mesh becomes its 26-sided hull, and a height field a plane.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs.render import Render, View, shapes
from jaxgac.envs.render.scene import COLOURS, TEXELS, Items, read_scene
from jaxgac.envs.task import make_locate
from jaxgac.types import Array

_SAMPLES = 2  # Rays along each side of a pixel, which keep a thin limb from flickering.
# A hit is one integer: its depth, then its brightness, then its colour. So the nearest is a plain minimum,
# which XLA turns into one vectorised pass.
_DEPTHS, _SHADES, _BRIGHTEST = 2**16 - 1, 128, 2.0


def make_render(view: View, height: int, width: int) -> Render:
    model, scene, locate = view.model, read_scene(view.model), make_locate(view)
    field = model.cam_fovy[view.camera] if model.ncam else model.vis.global_.fovy
    scale = np.tan(np.radians(field) / 2) / height
    # [samples, samples, height * width], so that a pixel's rays are averaged across whole rows of memory.
    row, column = (
        np.mgrid[:height, :width].reshape(2, 1, 1, -1)
        + (np.mgrid[:_SAMPLES, :_SAMPLES, :1][:2] + 0.5) / _SAMPLES
    )
    x, y = np.float32(scale * np.array([2 * column - width, height - 2 * row])).reshape(2, _SAMPLES**2, -1)
    headlight, lamps = model.vis.headlight, model.light_active.astype(bool)
    lamp = (-model.light_dir0[lamps] * model.light_diffuse[lamps].mean(1, keepdims=True)).sum(0)
    ambient, diffuse = float(headlight.ambient.mean()), float(headlight.diffuse.mean())
    channels = np.minimum(scene.palette * 255, 255).round().astype(np.int32)
    packed = channels[:, 0] | channels[:, 1] << 8 | channels[:, 2] << 16

    def pack(depth: Any, shade: Any, colour: Any) -> Array:
        level = jnp.clip(shade * (_SHADES / _BRIGHTEST) + 0.5, 0, _SHADES - 1)
        return (depth * _SHADES + level.astype(jnp.int32)) * COLOURS + colour

    def add(shape: Callable[..., shapes.Hit], nearest: Array, item: tuple) -> tuple[Array, None]:
        own, origin, axes, light = item
        ray = [axis[0] * x + axis[1] * y - axis[2] for axis in axes]
        distance, normal = shape(list(origin), ray, own.size)
        shade = ambient + diffuse * jnp.maximum(shapes.dot(normal, axes[:, 2]), 0)
        shade += jnp.maximum(shapes.dot(normal, light), 0)
        if shape is shapes.plane:
            shade *= _pattern(own, shapes.along(origin, ray, distance), scale * distance**2 / origin[2])
        depth = (distance / (distance + model.stat.extent) * _DEPTHS).astype(jnp.int32)
        return jnp.where(distance > 0, jnp.minimum(nearest, pack(depth, shade, own.colour)), nearest), None

    def render(qpos: Array) -> Array:
        places = locate(qpos)
        position, turn = (
            jnp.concatenate([places[f"geom_{of}"], places[f"site_{of}"]]) for of in ("xpos", "xmat")
        )
        eye, axes = (
            (places[name][view.camera] for name in ("cam_xpos", "cam_xmat"))
            if model.ncam
            else _free_camera(model)
        )
        rise = (axes[2, 0] * x + axes[2, 1] * y - axes[2, 2]) / np.sqrt(x * x + y * y + 1)
        nearest = pack(_DEPTHS, scene.sky.mean() + rise * np.diff(scene.sky)[0] / 2**0.5, COLOURS - 1)
        for shape, items in scene.items.items():
            into = functools.partial(jnp.einsum, precision="highest")
            frames = turn[items.number]
            local = (
                into("nji,nj->ni", frames, eye - position[items.number]),
                into("nji,jk->nik", frames, axes),
                into("nji,j->ni", frames, np.float32(lamp)),
            )
            nearest, _ = jax.lax.scan(functools.partial(add, shape), nearest, (items, *local))
        colour, shade = jnp.asarray(packed)[nearest % COLOURS], nearest // COLOURS % _SHADES
        levels = (colour[:, None] >> np.array([[0], [8], [16]], np.int32) & 255) * shade[:, None]
        total: Any = sum(jnp.minimum(levels // int(_SHADES / _BRIGHTEST), 255))
        return (total // _SAMPLES**2).astype(jnp.uint8).reshape(3, height, width)

    return render


def _pattern(plane: Items, point: shapes.Vector, footprint: Array) -> Array:
    """It fades where a ray's `footprint` on the plane would be too long to follow it."""
    u, v = (jnp.floor(point[i] * plane.tiles[i] * TEXELS).astype(jnp.int32) & (TEXELS - 1) for i in (0, 1))
    sharpness = jnp.clip(1.5 - 3 * footprint * plane.tiles.max(), 0, 1)
    return 1 + sharpness * (plane.pattern.ravel()[v * TEXELS + u] - 1)


def _free_camera(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Where MuJoCo puts it, for a model that has no camera."""
    turn, tilt = np.radians([model.vis.global_.azimuth, model.vis.global_.elevation])
    back = -np.array([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)])
    right = np.array([np.sin(turn), -np.cos(turn), 0])
    axes = np.stack([right, np.cross(back, right), back], 1)
    return (model.stat.center + 1.5 * model.stat.extent * back).astype(np.float32), axes.astype(np.float32)
