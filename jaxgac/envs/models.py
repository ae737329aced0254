"""Compiles the model files of other packages for both backends."""

from collections.abc import Callable

import mujoco


def compile_model(
    spec: mujoco.MjSpec, edit: Callable[[mujoco.MjModel], None] | None = None
) -> mujoco.MjModel:
    """`edit` may change the compiled model's masses, before they are scaled to the file's total."""
    spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_ENERGY)  # Unused, and MJX refuses it.
    # `settotalmass` is deprecated, and warns at every compile, so the masses are scaled afterwards.
    total_mass, spec.compiler.settotalmass = spec.compiler.settotalmass, -1
    model = spec.compile()
    if edit:
        edit(model)
    if total_mass > 0:
        mujoco.mj_setTotalmass(model, total_mass)
    if edit or total_mass > 0:
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
