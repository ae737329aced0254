"""Tasks and backends by name."""

import functools
import importlib
from collections.abc import Callable

import jax

from jaxgac.envs.suite import cartpole, cheetah, walker
from jaxgac.envs.task import Task
from jaxgac.envs.vector import Env, describe, vectorize
from jaxgac.errors import check_name, check_range
from jaxgac.types import EnvSpec

TASKS: dict[str, Callable[[], Task]] = {
    "cartpole_swingup": cartpole.swingup,
    "cheetah_run": cheetah.run,
    "walker_stand": walker.stand,
    "walker_walk": walker.walk,
}
BACKENDS = ("auto", "mjx", "native")


def resolve_backend(backend: str, platform: str | None = None) -> str:
    """Turns `auto` into `native` on a CPU, where MJX is many times slower, and into `mjx` elsewhere."""
    check_name("backend", backend, BACKENDS)
    if backend != "auto":
        return backend
    return "native" if (platform or jax.default_backend()) == "cpu" else "mjx"


@functools.cache
def _find_task(name: str) -> Task:
    check_name("task", name, TASKS)
    return TASKS[name]()._replace(name=name)


def describe_task(name: str) -> EnvSpec:
    return describe(_find_task(name))


def make_env(task: str | Task, num_envs: int = 1, backend: str = "auto") -> Env:
    """Builds `num_envs` copies of a task, on the `mjx` or `native` physics backend."""
    task = _find_task(task) if isinstance(task, str) else task
    check_range("num_envs", num_envs, 1, 2**20)
    backend = resolve_backend(backend)
    physics = importlib.import_module(f"jaxgac.envs.physics.{backend}")  # MJX is slow to import.
    return vectorize(task, physics.make_advance(task.model), num_envs, backend)
