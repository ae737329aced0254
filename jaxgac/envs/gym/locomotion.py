"""Bodies that are paid for their speed along x, and for staying upright if they can fall."""

from collections.abc import Callable

import jax.numpy as jnp
import mujoco

from jaxgac.envs.gym.common import load_model, near_rest
from jaxgac.envs.task import Physics, Task
from jaxgac.types import Array, Key


def _runner(
    model: mujoco.MjModel,
    start: Callable[[Key], tuple[Array, Array]],
    old: bool,
    *,
    substeps: int,
    effort_cost: float,
    unseen: int = 1,
    top_speed: float = jnp.inf,
    healthy: Callable[[Physics], Array] | None = None,
) -> Task:
    """The observation leaves out the first `unseen` joint positions, and clips speeds at `top_speed`."""

    def observe(physics: Physics) -> dict[str, Array]:
        return {"position": physics.qpos[unseen:], "velocity": jnp.clip(physics.qvel, -top_speed, top_speed)}

    def reward(physics: Physics, action: Array) -> Array:
        alive = healthy(physics) | old if healthy else 0  # `-v2` pays for the step that ends the episode.
        return alive - effort_cost * jnp.square(action).sum()

    return Task(
        model,
        start,
        observe,
        reward,
        substeps,
        terminated=(lambda physics: ~healthy(physics)) if healthy else None,
        potential=lambda physics: physics.qpos[0] / (substeps * model.opt.timestep),
        refresh=False,
    )


def half_cheetah(old: bool) -> Task:
    model = load_model("half_cheetah", old)
    return _runner(model, near_rest(model, 0.1, normal_speeds=True), old, substeps=5, effort_cost=0.1)


def swimmer(old: bool) -> Task:
    model = load_model("swimmer", old)
    start = near_rest(model, 0.1, normal_speeds=False)
    return _runner(model, start, old, substeps=4, effort_cost=1e-4, unseen=2)


def _on_feet(name: str, old: bool, healthy: Callable[[Physics], Array]) -> Task:
    model = load_model(name, old)
    start = near_rest(model, 0.005, normal_speeds=False)
    return _runner(model, start, old, substeps=4, effort_cost=1e-3, top_speed=10, healthy=healthy)


def hopper(old: bool) -> Task:
    def healthy(physics: Physics) -> Array:
        bounded = (jnp.abs(jnp.concatenate([physics.qpos[2:], physics.qvel])) < 100).all()
        return bounded & (physics.qpos[1] > 0.7) & (jnp.abs(physics.qpos[2]) < 0.2)

    return _on_feet("hopper", old, healthy)


def walker(old: bool) -> Task:
    def healthy(physics: Physics) -> Array:
        return (physics.qpos[1] > 0.8) & (physics.qpos[1] < 2) & (jnp.abs(physics.qpos[2]) < 1)

    return _on_feet("walker2d" if old else "walker2d_v5", old, healthy)


def ant(old: bool) -> Task:
    """mujoco-py never computed the contact forces, so `-v2` sees zeros and pays nothing for them."""
    model = load_model("ant", old)

    def healthy(physics: Physics) -> Array:
        finite = jnp.isfinite(jnp.concatenate([physics.qpos, physics.qvel])).all()
        return finite & (physics.qpos[2] >= 0.2) & (physics.qpos[2] <= 1)

    def forces(physics: Physics) -> Array:
        return jnp.zeros((model.nbody, 6)) if old else jnp.clip(physics.more["cfrc_ext"][1:], -1, 1)

    start = near_rest(model, 0.1, normal_speeds=True)
    plain = _runner(model, start, old, substeps=5, effort_cost=0.5, unseen=2, healthy=healthy)

    def reward(physics: Physics, action: Array) -> Array:
        assert plain.reward
        return plain.reward(physics, action) - 5e-4 * jnp.square(forces(physics)).sum()

    return plain._replace(
        observe=lambda physics: plain.observe(physics) | {"contact_forces": forces(physics)},
        reward=reward,
        potential=lambda physics: physics.xpos[1, 0] / (plain.substeps * model.opt.timestep),
        reads=() if old else ("cfrc_ext",),
    )
