"""Renderers. Each module has `make_render(view, height, width)`, which gives a `Render`."""

import importlib
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import mujoco

from jaxgac.errors import check_name
from jaxgac.types import Array

FILM = 240, 320  # A video's height and width.
Renderer = Literal["raycast", "gl"]
Render = Callable[[Array], Array]  # Joint positions -> a [3, height, width] uint8 image. It can be vmapped.


class View(NamedTuple):
    """A model through one of its cameras, or through MuJoCo's free camera if it has none."""

    model: mujoco.MjModel
    camera: int = 0
    backend: str = "native"  # Which works out where the geoms are, for `raycast`.

    def renderer(self, name: str, height: int, width: int) -> Render:
        check_name("renderer", name, get_args(Renderer))
        return importlib.import_module(f"{__name__}.{name}").make_render(self, height, width)
