"""MJX: physics as JAX operations, wholly on the device."""

import copy

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from jaxgac.envs.task import STATE_FIELDS, Advance, Task, field_shapes
from jaxgac.errors import InputError
from jaxgac.types import Array


def make_advance(task: Task) -> Advance:
    model, names = copy.copy(task.model), field_shapes(task)
    # MuJoCo's tolerances are for float64. In float32 a line search never meets them, and takes 50 turns.
    model.opt.tolerance = max(model.opt.tolerance, 1e-6)
    model.opt.ls_iterations = min(model.opt.ls_iterations, 5)
    try:
        device_model, blank = mjx.put_model(model, impl="jax"), mjx.make_data(model, impl="jax")
    except NotImplementedError as error:
        raise InputError(f"MJX cannot run this model ({error}). Use --backend=native.") from error
    felt = np.repeat(model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC, model.sensor_dim)
    # What the last physics step leaves behind, and no later stage replaces.
    kept = (*STATE_FIELDS, *["sensordata"] * bool(felt.any())) if task.refresh else tuple(names)

    def read(data: mjx.Data, names: tuple[str, ...]) -> dict[str, Array]:
        if "cfrc_ext" in names:
            data = mjx.rne_postconstraint(device_model, data)
        fields = vars(data._impl) | vars(data)
        return {name: fields[name].astype(jnp.float32) for name in names}

    def advance(state: dict[str, Array], control: Array, steps: int) -> dict[str, Array]:
        def load(fields: dict[str, Array]) -> mjx.Data:
            return blank.replace(ctrl=control, **{name: fields[name] for name in STATE_FIELDS})

        def substep(fields: dict[str, Array], _: None) -> tuple[dict[str, Array], None]:
            return read(mjx.step(device_model, load(fields)), kept), None

        # TF32 and bfloat16 products, the defaults on GPUs and TPUs, are too coarse for the contact solver.
        with jax.default_matmul_precision("highest"):
            if steps:
                zeros = {name: jnp.zeros(names[name], jnp.float32) for name in kept}
                state, _ = jax.lax.scan(substep, zeros | state, length=steps)
                if not task.refresh:
                    return state
            # The compiler drops the stages of `forward` that these fields do not need.
            fresh = read(mjx.forward(device_model, load(state)), tuple(names))
        if "sensordata" in state:
            state["sensordata"] = jnp.where(felt, state["sensordata"], fresh["sensordata"])
        return fresh | state

    return advance
