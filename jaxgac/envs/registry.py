"""Tasks and backends by name."""

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import jax

from jaxgac.envs import brax_envs, pure
from jaxgac.envs.gym import GYM_TASKS
from jaxgac.envs.pixels import PixelSettings, with_pixels
from jaxgac.envs.pure import JaxTask
from jaxgac.envs.suite import cartpole, changes, cheetah, cup, finger, fish, hopper, quadruped, walker
from jaxgac.envs.task import Task
from jaxgac.envs.task import simulator as mujoco_simulator
from jaxgac.envs.vector import Env, Simulator, vectorize
from jaxgac.errors import InputError, check_name, check_range
from jaxgac.machine import usable_cores
from jaxgac.plugins import resolve

TASKS: dict[str, Callable[[], Task]] = {
    "ball_in_cup_catch": cup.catch,
    "cartpole_swingup": cartpole.swingup,
    "cheetah_run": cheetah.run,
    "cheetah_run:slippery": functools.partial(changes.slippery, cheetah.run, 0.1),
    "cheetah_run:stiff": functools.partial(changes.stiff, cheetah.run, 0.3),
    "finger_spin": finger.spin,
    "fish_swim": fish.swim,
    "fish_upright": fish.upright,
    "hopper_stand": hopper.stand,
    "quadruped_run": quadruped.run,
    "walker_stand": walker.stand,
    "walker_walk": walker.walk,
    "walker_walk:slippery": functools.partial(changes.slippery, walker.walk, 0.05),
    "walker_walk:stiff": functools.partial(changes.stiff, walker.walk, 0.4),
    **GYM_TASKS,
}
BACKENDS = ("auto", "mjx", "native")
_ENVS_PER_CORE = 32  # Up to here the host's cores step environments sooner than an accelerator does.


def runs_own_code(name: str) -> bool:
    """Whether making this task imports a module that the name chooses."""
    return ":" in name and name.partition(":")[0] not in TASKS


def name_again(task: str) -> str:
    """Why a stored run cannot go on by itself: a file from someone else must not choose what is imported."""
    return f"This run's task, {task!r}, is code. To import it, name it again with --task."


@functools.cache
def _built_in(name: str) -> Task:
    check_name("task", name, TASKS)
    return TASKS[name]()


def _factory(name: str) -> Callable[[], Any]:
    family, _, inner = name.partition("/")
    if family == "gymnasium":
        from jaxgac.envs import gymnasium_envs

        return functools.partial(gymnasium_envs.load, inner)
    if family == "brax":
        return functools.partial(brax_envs.load, inner)
    if runs_own_code(name):
        found = resolve(name, "task")
        return found if callable(found) else lambda: found
    if re.fullmatch(r"[A-Z]\S*-v\d+", name) and name not in TASKS:
        versions = [
            known for known in TASKS if known.partition("-")[0].lower() == name.partition("-")[0].lower()
        ]
        built_in = f" {' and '.join(versions)} are built in." * bool(versions)
        raise InputError(
            f"Unknown task {name!r}.{built_in} For Gymnasium's environment, write gymnasium/{name}."
        )
    return functools.partial(_built_in, name)


def _is_a(value: object, module: str) -> bool:
    """Whether `value` is an `Env` of a package, which is slow to import and already is if so."""
    return module in sys.modules and isinstance(value, sys.modules[module].Env)


def quicker_backend(num_envs: int, platform: str) -> str:
    """What `auto` stands for. MJX is many times slower on a CPU, and elsewhere needs a large batch."""
    return "mjx" if platform != "cpu" and num_envs > _ENVS_PER_CORE * usable_cores() else "native"


def make_simulator(task: Any, backend: str = "auto", num_envs: int = 1) -> Simulator:
    make = _factory(task) if isinstance(task, str) else task if callable(task) else lambda: task
    made, name = make(), _name(task)
    if isinstance(made, Task):
        check_name("backend", backend, BACKENDS)
        if backend == "auto":
            backend = quicker_backend(num_envs, jax.default_backend())
        return mujoco_simulator(made._replace(name=name), backend)
    if isinstance(made, JaxTask):
        simulator = pure.simulator(made._replace(name=name))
    elif _is_a(made, "brax.envs"):
        simulator = pure.simulator(brax_envs.as_task(made), "brax")
    elif _is_a(made, "gymnasium"):
        from jaxgac.envs import gymnasium_envs

        simulator = gymnasium_envs.simulator(name, make)
    else:
        raise InputError(
            f"{name} must give a jaxgac.envs.Task or JaxTask, or a Gymnasium or brax environment, "
            f"not {type(made).__name__}."
        )
    if backend not in ("auto", simulator.backend):
        raise InputError(
            f"{name} runs only on its own {simulator.backend} backend, not {backend}. Leave out --backend."
        )
    return simulator


def _name(task: Any) -> str:
    return task if isinstance(task, str) else getattr(task, "name", "custom")


def make_env(
    task: str | Task | JaxTask | Callable[[], Any],
    num_envs: int = 1,
    backend: str = "auto",
    pixels: PixelSettings | None = None,
) -> Env:
    """Builds `num_envs` copies of a task.

    Args:
        task: a built-in task's name, `brax/NAME`, `gymnasium/ID`, `MODULE:FACTORY`, or what a factory gives.
        num_envs: how many are stepped together.
        backend: for MuJoCo tasks, `mjx` or `native`.
        pixels: for MuJoCo tasks, the images to observe in place of the state.
    """
    check_range("num_envs", num_envs, 1, 2**20)
    name, simulator = _name(task), make_simulator(task, backend, num_envs)
    return vectorize(name, with_pixels(name, simulator, pixels) if pixels else simulator, num_envs)
