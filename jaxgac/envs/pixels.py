"""A simulator as a camera sees it: actions repeat, and an observation is the last few images."""

import dataclasses
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxgac.envs.render import Render, Renderer, View
from jaxgac.envs.vector import Outcome, Simulator, blown_up
from jaxgac.errors import InputError
from jaxgac.types import Array, Key, Limits, PyTree, select


@dataclasses.dataclass(frozen=True)
class PixelSettings:
    renderer: Renderer
    size: Annotated[int, Limits(ge=8, le=512)]
    frames: Annotated[int, Limits(ge=1, le=16)]
    action_repeat: Annotated[int, Limits(ge=1, le=100)]


class _State(NamedTuple):
    physics: PyTree
    images: Array  # [environments, 3 * frames, size, size], oldest first.


def make_camera(name: str, view: View | None, settings: PixelSettings) -> Render:
    """Maps rows of joint positions to images."""
    if not view:
        raise InputError(
            f"jaxgac has no MuJoCo model of {name} to render, so it cannot be learned from pixels. "
            "Use a built-in task, a brax one, or your own jaxgac.envs.Task."
        )
    return jax.vmap(view.renderer(settings.renderer, settings.size, settings.size))


def with_pixels(name: str, inner: Simulator, settings: PixelSettings) -> Simulator:
    camera, repeat = make_camera(name, inner.view, settings), settings.action_repeat
    shape = 3 * settings.frames, settings.size, settings.size
    if inner.spec.episode_length % repeat:
        raise InputError(
            f"pixels.action_repeat ({repeat}) must divide the {inner.spec.episode_length} steps of {name}."
        )

    def look(physics: PyTree) -> Array:
        assert inner.pose
        return camera(inner.pose(physics))

    def start(keys: Key, state: _State | None, ended: Array) -> tuple[_State, Array]:
        physics, _ = inner.start(keys, state and state.physics, ended)
        images = jnp.tile(look(physics), (1, settings.frames, 1, 1))
        return _State(physics, images), images

    def move(state: _State, action: Array, keys: Key) -> Outcome:
        def again(carry: tuple[PyTree, Array], keys: Key) -> tuple[tuple[PyTree, Array], tuple]:
            physics, over = carry
            step = inner.move(physics, action, keys)
            reward = None if step.reward is None else jnp.where(over, 0, step.reward)
            return (select(over, physics, step.physics), over | step.terminated), (
                reward,
                ~over & blown_up(step.observation),
            )

        keys = jax.vmap(lambda key: jax.random.split(key, repeat), out_axes=1)(keys)
        (physics, over), (rewards, failed) = jax.lax.scan(
            again, (state.physics, jnp.zeros(len(action), bool)), keys
        )
        images = jnp.concatenate([state.images[:, 3:], look(physics)], 1)
        reward = None if rewards is None else rewards.sum(0)
        return Outcome(_State(physics, images), images, reward, over, failed=failed.any(0))

    def of_physics(function: Any) -> Any:
        return function and (lambda state: function(state.physics))

    spec = dataclasses.replace(
        inner.spec,
        observation_layout=(("pixels", shape[0] * shape[1] * shape[2]),),
        episode_length=inner.spec.episode_length // repeat,
        image=shape,
    )
    return inner._replace(
        spec=spec, start=start, move=move, success=of_physics(inner.success), pose=of_physics(inner.pose)
    )
