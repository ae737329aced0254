"""Tasks, physics backends, and the vectorised environment that joins them."""

from jaxgac.envs.registry import TASKS, make_env
from jaxgac.envs.vector import Env, EnvState

__all__ = ["TASKS", "Env", "EnvState", "make_env"]
