"""brax's environments, without its wrappers, which restart every episode from one cached state."""

import warnings
from typing import Any

import numpy as np

from jaxgac.envs.pure import JaxTask
from jaxgac.envs.render import View
from jaxgac.errors import InputError, check_name


def load(name: str) -> Any:
    from brax import envs

    check_name("brax environment", name, envs._envs)
    if name == "swimmer":
        raise InputError(
            "brax's swimmer calls jnp.clip in a way that JAX has dropped. Use --task=Swimmer-v5."
        )
    with warnings.catch_warnings(action="ignore"):  # That its environments are no longer maintained.
        return envs.get_environment(name)


def take_model(env: Any) -> Any:
    """Returns the MuJoCo model, and takes it from a pipeline that would check it at every reset.

    That check reads fields which MuJoCo 4 no longer has.
    """
    model = getattr(getattr(env, "sys", None), "mj_model", None)
    if model and env.backend != "mjx":
        env.unwrapped.sys = env.sys.replace(mj_model=None)
    return model


def as_task(env: Any) -> JaxTask:
    """Actions lie in [-1, 1], as brax's own agents give them."""
    model = take_model(env)
    return JaxTask(
        start=env.reset,
        step=lambda state, action, key: env.step(state, action),
        observe=lambda state: state.obs,
        action_low=-np.ones(env.action_size),
        action_high=np.ones(env.action_size),
        reward=lambda state, action: state.reward,
        terminated=lambda state: state.done > 0,
        view=model and View(model),
        pose=model and (lambda state: state.pipeline_state.q),
    )
