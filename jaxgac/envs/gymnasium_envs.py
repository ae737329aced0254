"""Gymnasium environments, stepped on the host from inside the compiled loop.

Each is reset by us, when its episode has ended and with a seed from its key. No vector wrapper is involved,
so no transition spans two episodes.
"""

import collections
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from jaxgac.envs.host import call_host
from jaxgac.envs.pure import action_bounds
from jaxgac.envs.render import FILM, View
from jaxgac.envs.vector import Outcome, Simulator
from jaxgac.errors import InputError
from jaxgac.types import Array, EnvSpec, Key, PyTree, named_parts

_DEFAULT_LIMIT = 1000  # Steps, for an environment that states no limit.
_SUCCESS_KEYS = ("is_success", "success")


def load(name: str) -> gymnasium.Env:
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Cannot make gymnasium/{name}: {error}") from error


def _layout(space: gymnasium.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _layout(part) for name, part in space.items()}
    return spaces.flatdim(space)


def _describe(name: str, env: gymnasium.Env) -> EnvSpec:
    if not isinstance(env.action_space, spaces.Box) or env.action_space.dtype.kind != "f":
        raise InputError(
            f"{name} has the actions {env.action_space}. jaxgac needs continuous ones, in a Box."
        )
    if not env.observation_space.is_np_flattenable:
        raise InputError(f"{name} has the observations {env.observation_space}, which have no fixed size.")
    layout = tuple((part, int(size)) for part, size in named_parts(_layout(env.observation_space)).items())
    wrapped = (
        env.get_wrapper_attr("_max_episode_steps") if env.has_wrapper_attr("_max_episode_steps") else None
    )
    bounds = action_bounds(name, env.action_space.low, env.action_space.high)
    return EnvSpec(layout, *bounds, wrapped or _DEFAULT_LIMIT, terminates=True)


def simulator(name: str, make: Callable[[], gymnasium.Env]) -> Simulator:
    """The state in JAX holds only each environment's number, and whether it last reported success."""
    envs: dict[int, gymnasium.Env] = collections.defaultdict(make)
    spec, first = _describe(name, envs[0]), envs[0]
    if envs[1] is first:
        raise InputError(f"{name} must make a new environment each time that it is called.")
    size, running = spec.observation_size, set()

    def reset_rows(rows: np.ndarray) -> np.ndarray:
        result = np.zeros((len(rows), size))
        for out, (number, ended, high, low) in zip(result, rows.astype(int).tolist(), strict=True):
            if ended:
                out[:] = spaces.flatten(first.observation_space, envs[number].reset(seed=high << 16 | low)[0])
                running.add(number)
        return result

    def step_one(number: int, action: np.ndarray) -> tuple[np.ndarray, dict]:
        space = first.action_space
        shaped = action.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)  # Of rounding.
        observation, reward, terminated, truncated, info = envs[number].step(shaped)
        if terminated or truncated:
            running.discard(number)
        success = any(info.get(key) for key in _SUCCESS_KEYS)
        flat = spaces.flatten(first.observation_space, observation)
        return np.append(
            flat, [np.nan if reward is None else np.sum(reward), terminated, truncated, success]
        ), info

    def step_rows(rows: np.ndarray) -> np.ndarray:
        result = np.zeros((len(rows), size + 4))
        for out, row in zip(result, rows, strict=True):
            if int(row[0]) in running:  # Evaluation goes on until the last episode has ended.
                out[:] = step_one(int(row[0]), row[1:])[0]
        return result

    def start(keys: Key, physics: PyTree, ended: Array) -> tuple[PyTree, Array]:
        number = jnp.arange(len(keys), dtype=jnp.float32) if physics is None else physics["number"]
        seeds = jax.vmap(lambda key: jax.random.bits(key, (2,), jnp.uint16))(keys)  # Exact in float32.
        observation = call_host(reset_rows, size, jnp.column_stack([number, ended, seeds]), changes_host=True)
        return _after(observation, number, jnp.zeros(len(keys), bool)), observation

    def move(physics: PyTree, action: Array, keys: Key) -> Outcome:
        rows = call_host(
            step_rows, size + 4, jnp.column_stack([physics["number"], action]), changes_host=True
        )
        reward, terminated, truncated, success = rows[:, size:].T
        physics = _after(rows, physics["number"], success > 0)
        return Outcome(physics, rows[:, :size], reward if has_reward else None, terminated > 0, truncated > 0)

    # One step shows what the environment reports, and raises its errors where they can be read.
    first.reset(seed=0)
    probe, info = step_one(0, np.mean([spec.action_low, spec.action_high], 0))
    has_reward = not np.isnan(probe[size])
    success = (lambda physics: physics["success"]) if set(_SUCCESS_KEYS) & set(info) else None
    return Simulator(
        spec,
        "gymnasium",
        start,
        move,
        has_reward,
        success,
        draw=_painter(name, first),
        on_host=True,
    )


def _after(result: Array, number: Array, success: Array) -> PyTree:
    """The next call reads `number`, so tying that to this call's result keeps the calls in order."""
    return {"number": jnp.where(jnp.isnan(result[:, 0]), jnp.abs(number), number), "success": success}


def _painter(name: str, env: Any) -> Callable[[PyTree], np.ndarray]:
    inner = env.unwrapped
    if not hasattr(inner, "mujoco_renderer"):  # Which would need OpenGL.
        return lambda _: _picture(name, inner)
    render = jax.jit(lambda qpos: View(inner.model).renderer("raycast", *FILM)(qpos))
    return lambda _: np.moveaxis(render(np.float32(inner.data.qpos)), 0, -1)


def _picture(name: str, inner: Any) -> np.ndarray:
    if "rgb_array" not in inner.metadata.get("render_modes", ()):
        raise InputError(f"{name} cannot be drawn: it has no rgb_array among its render_modes.")
    inner.render_mode = "rgb_array"
    try:
        return inner.render()
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(str(error)) from error
