"""A task whose simulator is pure JAX. MuJoCo tasks and brax environments become one too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.envs.render import View
from jaxgac.envs.vector import Outcome, Simulator
from jaxgac.errors import InputError, check_range
from jaxgac.types import Array, EnvSpec, Key, PyTree, named_parts


class JaxTask(NamedTuple):
    """One simulation's rules, over a state that is any pytree. The environment adds the batch axis."""

    start: Callable[[Key], PyTree]
    step: Callable[[PyTree, Array, Key], PyTree]  # (state, action in the task's units, key) -> state
    observe: Callable[[PyTree], Any]  # An array, or a dict whose parts are joined in the order written.
    action_low: Any
    action_high: Any
    episode_length: int = 1000
    reward: Callable[[PyTree, Array], Array] | None = None  # Of the state reached, and the action taken.
    terminated: Callable[[PyTree], Array] | None = None
    success: Callable[[PyTree], Array] | None = None  # Asked at an episode's last step, for reports only.
    draw: Callable[[PyTree], np.ndarray] | None = None  # A [height, width, 3] uint8 image, for videos.
    pose: Callable[[PyTree], Array] | None = None  # Joint positions, which `record` saves.
    name: str = "custom"
    potential: Callable[[PyTree], Array] | None = None  # Its rise over a step is added to the reward.
    view: View | None = None  # The MuJoCo model whose joints `pose` gives, for images and videos.


def action_bounds(task: str, low: Any, high: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    low, high = np.ravel(low).astype(float), np.ravel(high).astype(float)
    if not low.size or low.shape != high.shape or not (np.isfinite(high - low) & (low < high)).all():
        raise InputError(
            f"{task} needs a finite range for each action, not {low.tolist()} to {high.tolist()}. "
            "In MJCF, that is each actuator's ctrlrange."
        )
    return tuple(low.tolist()), tuple(high.tolist())


def simulator(task: JaxTask, backend: str = "jax", example: PyTree = None) -> Simulator:
    """An `example` of a state saves tracing `task.start` to learn the observation's layout."""
    check_range("episode_length", task.episode_length, 1, 10**6)
    if task.potential and not task.reward:
        raise InputError(f"{task.name} has a potential, but no reward to add it to.")
    layout: list[tuple[str, int]] = []

    def note_layout(state: PyTree) -> None:
        # Read inside the trace, because JAX sorts the keys of a dict that it returns.
        state = task.start(jax.random.key(0)) if state is None else state
        layout.extend((name, jnp.size(part)) for name, part in named_parts(task.observe(state)).items())

    jax.eval_shape(note_layout, example)
    bounds = action_bounds(task.name, task.action_low, task.action_high)
    spec = EnvSpec(tuple(layout), *bounds, task.episode_length, terminates=task.terminated is not None)

    def observe(state: PyTree) -> Array:
        return jnp.concatenate(
            [jnp.ravel(x) for x in named_parts(task.observe(state)).values()], dtype=jnp.float32
        )

    def start(key: Key) -> tuple[PyTree, Array]:
        state = jax.tree.map(_plain, task.start(key))
        return state, observe(state)

    def move(before: PyTree, action: Array, key: Key) -> Outcome:
        # A step may change its state's dicts in place, as brax's do, so it gets a copy.
        after = task.step(jax.tree.map(lambda leaf: leaf, before), action, key)
        state = jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), before, after)
        rise = task.potential(state) - task.potential(before) if task.potential else 0
        reward = (
            jnp.asarray(task.reward(state, action) + rise, jnp.float32).reshape(()) if task.reward else None
        )
        return Outcome(
            state, observe(state), reward, _flag(task.terminated(state) if task.terminated else False)
        )

    success, draw = task.success, task.draw
    return Simulator(
        spec,
        backend,
        lambda keys, *_: jax.vmap(start)(keys),
        jax.vmap(move),
        has_reward=task.reward is not None,
        success=jax.vmap(lambda state: _flag(success(state))) if success else None,
        pose=jax.vmap(task.pose) if task.pose else None,
        draw=(lambda states: draw(jax.tree.map(lambda x: np.asarray(x)[0], states))) if draw else None,
        view=task.view if task.pose else None,
    )


def _plain(leaf: Any) -> Array:
    """Drops a weak type, which would change after the first step and make the loop compile again."""
    if jnp.issubdtype(dtype := jnp.result_type(leaf), jax.dtypes.prng_key):
        raise InputError("A task's state cannot hold a typed key. Use the fresh key that `step` is given.")
    return jnp.asarray(leaf, dtype)


def _flag(value: Any) -> Array:
    return jnp.asarray(value, bool).reshape(())
