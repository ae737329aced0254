"""Tasks, physics backends, and the vectorised environment that joins them."""

from jaxgac.envs.pixels import PixelSettings
from jaxgac.envs.pure import JaxTask
from jaxgac.envs.registry import TASKS, make_env
from jaxgac.envs.task import Physics, Task
from jaxgac.envs.vector import Env, EnvState

__all__ = ["TASKS", "Env", "EnvState", "JaxTask", "Physics", "PixelSettings", "Task", "make_env"]
