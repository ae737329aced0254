"""A finger of two joints that must keep a free body spinning."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jaxgac.envs.suite.common import Z, capsule_gaps, first_clear, load_model, random_pose, sensed
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key

_SPIN_SPEED = 15.0
_TIP = np.linspace(0.13, 0.161, 3)  # Points along the fingertip, by their distance from its joint.


def _prepare(spec: mujoco.MjSpec) -> None:
    spec.joint("hinge").damping[0] = 0.03
    for name in ("proximal_decoration", "spinner_decoration"):  # Nothing can reach them, and they slow MJX.
        spec.geom(name).contype = spec.geom(name).conaffinity = 0
    for name in ("target", "tip"):
        spec.site(name).rgba[3] = 0


def spin() -> Task:
    model = load_model("finger", _prepare)
    spinner, base = model.body("spinner"), model.body("proximal")

    def draw(key: Key) -> tuple[Array, Array]:
        qpos = random_pose(model, key, free_hinges=True)
        # As complex numbers x + iz, in which a joint turns its body by exp(i angle).
        upper, lower, spin = jnp.exp(1j * (qpos - model.qpos0))
        tip = complex(*(base.pos - spinner.pos)[::Z]) + 1j * upper * (
            model.body("distal").pos[Z] - lower * _TIP
        )
        gaps = jax.vmap(lambda x: capsule_gaps(model, spinner.id, jnp.stack([x.real, x.imag])))(tip / spin)
        return qpos, gaps.min() > model.geom("fingertip").size[0]

    def observe(physics: Physics) -> dict[str, Array]:
        tip = (sensed(model, physics, "tip") - sensed(model, physics, "spinner"))[::Z]
        return {
            "position": jnp.concatenate([physics.qpos[:2], tip]),
            "velocity": physics.qvel,
            "touch": jnp.log1p(sensed(model, physics, "touchtop", "touchbottom")),
        }

    return Task(
        model,
        lambda key: (first_clear(draw, key), jnp.zeros(model.nv)),
        observe,
        lambda physics, action: physics.qvel[2] <= -_SPIN_SPEED,
        substeps=2,
    )
