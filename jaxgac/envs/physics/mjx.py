"""MJX: physics as JAX operations, wholly on the device."""

import jax
import mujoco
from mujoco import mjx

from jaxgac.envs.task import STATE_FIELDS, Advance, Physics
from jaxgac.errors import InputError
from jaxgac.types import Array


def make_advance(model: mujoco.MjModel) -> Advance:
    try:
        device_model, blank = mjx.put_model(model, impl="jax"), mjx.make_data(model, impl="jax")
    except NotImplementedError as error:
        raise InputError(f"MJX cannot run this model ({error}). Use --backend=native.") from error

    def advance(state: dict[str, Array], control: Array, steps: int) -> Physics:
        def substep(state: dict[str, Array], _: None) -> tuple[dict[str, Array], None]:
            data = mjx.step(device_model, blank.replace(ctrl=control, **state))
            return {name: getattr(data, name).astype(state[name].dtype) for name in STATE_FIELDS}, None

        # TF32 and bfloat16 products, the defaults on GPUs and TPUs, are too coarse for the contact solver.
        with jax.default_matmul_precision("highest"):
            if steps:
                state, _ = jax.lax.scan(substep, state, length=steps)
            # The compiler drops the stages of `forward` that these fields do not need.
            data = mjx.forward(device_model, blank.replace(ctrl=control, **state))
        derived = {name: getattr(data, name) for name in Physics._fields if name not in STATE_FIELDS}
        return Physics(**state, **jax.tree.map(lambda x: x.astype(control.dtype), derived))

    return advance
