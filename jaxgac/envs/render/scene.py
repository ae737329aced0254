"""What the ray caster needs of a MuJoCo model, apart from where things are."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from jaxgac.envs.render import shapes

COLOURS = 256  # In the palette. The last is the sky's.
TEXELS = 16  # Along each side of a plane's pattern.
_Type = mujoco.mjtGeom
_CORNERS = np.array(list(itertools.product((-1, 0, 1), repeat=3))[14:], np.float32)
_MESH_AXES = _CORNERS / np.linalg.norm(_CORNERS, axis=1, keepdims=True)
_BOX, _MESH = (functools.partial(shapes.hull, axes) for axes in (np.eye(3, dtype=np.float32), _MESH_AXES))


class Items(NamedTuple):
    """Visible geoms and sites of one shape."""

    number: np.ndarray  # Among the geoms, and then the sites.
    size: np.ndarray
    colour: np.ndarray  # In the palette.
    pattern: np.ndarray  # Brightness over one tile. Only planes have one.
    tiles: np.ndarray  # In a unit of length, along x and y.


class Scene(NamedTuple):
    items: dict[Callable[..., shapes.Hit], Items]
    palette: np.ndarray  # [COLOURS, 3]
    sky: np.ndarray  # Its brightness straight down and straight up.


def read_scene(model: mujoco.MjModel) -> Scene:
    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(model, f"{kind}_{field}") for kind in ("geom", "site")])

    found: dict[Callable, list[tuple]] = {}
    palette: list[np.ndarray] = []
    fields = (joined(name) for name in ("type", "size", "rgba", "matid", "group"))
    for index, (kind, size, rgba, material, group) in enumerate(zip(*fields, strict=True)):
        if material >= 0 and (rgba == (0.5, 0.5, 0.5, 1)).all():  # A colour of its own would come first.
            rgba = model.mat_rgba[material]
        if group > 2 or rgba[3] < 0.5:  # MuJoCo shows the first three groups.
            continue
        tint, pattern, tiles = _texture(model, material, size)
        shape, size = _shape(model, index, _Type(kind), size)
        gaps = [np.abs(other - rgba[:3] * tint).sum() for other in palette]
        if min(gaps, default=1) > 0 and len(palette) < COLOURS - 1:
            palette, gaps = [*palette, rgba[:3] * tint], [*gaps, 0]
        found.setdefault(shape, []).append((index, size, np.argmin(gaps), pattern, tiles))
    colours, (sky_colour, sky) = np.zeros((COLOURS, 3), np.float32), _sky(model)
    colours[: len(palette)], colours[-1] = np.reshape(palette, (-1, 3)), sky_colour
    columns = {shape: zip(*rows, strict=True) for shape, rows in found.items()}
    types = np.int32, np.float32, np.int32, np.float32, np.float32
    return Scene({shape: Items(*map(np.array, x, types)) for shape, x in columns.items()}, colours, sky)


def _shape(model: mujoco.MjModel, index: int, kind: Any, size: np.ndarray) -> tuple[Callable, np.ndarray]:
    if kind in (_Type.mjGEOM_MESH, _Type.mjGEOM_SDF):
        mesh = model.mesh(model.geom_dataid[index])
        reach = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]] @ _MESH_AXES.T
        return _MESH, np.stack([reach.min(0), reach.max(0)], 1)
    return {
        _Type.mjGEOM_SPHERE: (shapes.capsule, size * (1, 0, 0)),
        _Type.mjGEOM_CAPSULE: (shapes.capsule, size),
        _Type.mjGEOM_ELLIPSOID: (shapes.ellipsoid, size),
        _Type.mjGEOM_CYLINDER: (shapes.cylinder, size),
        _Type.mjGEOM_BOX: (_BOX, np.stack([-size, size], 1)),
    }.get(kind, (shapes.plane, size))


def _image(model: mujoco.MjModel, texture: int) -> np.ndarray:
    shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    return model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)[..., :3] / 255


def _texture(model: mujoco.MjModel, material: int, size: np.ndarray) -> tuple[np.ndarray, ...]:
    """Its mean colour, its pattern, and how often that repeats."""
    texture = model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB] if material >= 0 else -1
    if texture < 0:  # A camera may follow the body, and then the floor's squares are the only sign of speed.
        squares = np.kron([[0.85, 1.15], [1.15, 0.85]], np.ones((TEXELS // 2,) * 2))
        return np.ones(3), squares, np.full(2, 2 / model.stat.extent)
    image = _image(model, texture)
    rows, columns = ((np.arange(TEXELS) * 2 + 1) * length // (2 * TEXELS) for length in image.shape[:2])
    pattern = image[rows][:, columns].mean(2) / max(image.mean(), 1e-6)
    stretch = 1 if model.mat_texuniform[material] else np.where(size[:2] > 0, size[:2], 1)
    return image.mean((0, 1)), pattern, model.mat_texrepeat[material] / stretch / 2


def _sky(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    if not len(boxes):
        return np.zeros(3), np.ones(2)
    image = _image(model, int(boxes[0]))
    side = image[: image.shape[1]]
    return side.mean((0, 1)), np.array([side[-1].mean(), side[0].mean()]) / max(side.mean(), 1e-6)
