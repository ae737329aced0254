"""Fits demonstrations to what a run observes: states, or images from its own camera."""

import dataclasses

import jax
import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.expert import check_actions, fit_to_task
from jaxgac.data.images import fit_images, rendered
from jaxgac.envs import PixelSettings
from jaxgac.envs.pixels import make_camera
from jaxgac.envs.vector import Simulator
from jaxgac.errors import InputError

_BLOCK = 16  # Images that are drawn at once.


def fit(
    demos: Demonstrations, task: str, simulator: Simulator, pixels: PixelSettings | None
) -> Demonstrations:
    if not pixels:
        return fit_to_task(demos, task, simulator.spec)
    check_actions(demos, task, simulator.spec)
    if demos.observations.ndim == 2 and demos.action_repeat in (None, "1"):
        return _drawn(demos, task, simulator, pixels)
    demos = fit_images(demos, simulator.spec)
    for name in ("renderer", "action_repeat"):
        if (theirs := getattr(demos, name)) not in (None, ours := str(getattr(pixels, name))):
            raise InputError(
                f"The {name} of {demos.source} is {theirs}, and this run's is {ours}. "
                f"Add --set=pixels.{name}={theirs}."
            )
    return demos


def _drawn(demos: Demonstrations, task: str, simulator: Simulator, pixels: PixelSettings) -> Demonstrations:
    assert simulator.view
    joints = (simulator.view.model.nq,)
    if any(x is not None and x.shape[1:] != joints for x in (demos.qpos, demos.next_qpos)):
        raise InputError(
            f"The joint positions in {demos.source} are not {task}'s, which have shape {joints}."
        )
    # On the host's backend, so that both backends learn from the same images.
    camera = jax.jit(make_camera(task, simulator.view._replace(backend="native"), pixels))

    def draw(qpos: np.ndarray) -> np.ndarray:
        blocks = np.resize(qpos, (-(-len(qpos) // _BLOCK), _BLOCK, *joints))
        return np.concatenate([camera(block) for block in blocks])[: len(qpos)]

    images = rendered(demos, draw, simulator.spec, pixels.action_repeat)
    return dataclasses.replace(images, renderer=pixels.renderer)
