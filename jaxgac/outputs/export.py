"""Writes a run's policy and reward as StableHLO, which `jax.export` loads without jaxgac."""

import dataclasses
import functools
import json
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgac.errors import InputError
from jaxgac.files import replacing, write_text
from jaxgac.training.run import Run
from jaxgac.types import Array

DESCRIPTION_FILE = "export.json"
_PLATFORMS = ("cpu", "cuda", "tpu")
_ARGUMENTS = {
    "state_action": ("observation", "action"),
    "state": ("observation",),
    "state_next": ("observation", "next_observation"),
}


def _reward(run: Run, names: tuple[str, ...], observation: Array, second: Array | None = None) -> Array:
    inputs = {"action": np.zeros(run.config.spec.action_size, np.float32), "next_observation": observation}
    return run.learner.raw_reward(run.model, observation, **inputs | dict.fromkeys(names[1:], second))  # type: ignore[arg-type]


def export(run: Run, out: str | os.PathLike, *, overwrite: bool = False) -> dict[str, Any]:
    """Writes `policy.jaxexport`, `reward.jaxexport` if the run has a reward, and their description.

    Both take float32 rows, [batch, size], of raw observations and of actions in the task's own units.
    Images are uint8, [batch, channels, height, width].
    """
    folder, spec = Path(out).expanduser(), run.config.spec
    files = {name: folder / f"{name}.jaxexport" for name in ("policy", "reward")}
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder with --out.")
    if not overwrite and any(path.exists() for path in (*files.values(), folder / DESCRIPTION_FILE)):
        raise InputError(f"{folder} holds an earlier export. Choose another --out, or add --overwrite.")
    functions: dict[str, Any] = {"policy": (functools.partial(run.learner.act, run.model), ("observation",))}
    if run.learner.reward:
        names = _ARGUMENTS[run.config.settings.reward.inputs]
        functions["reward"] = functools.partial(_reward, run, names), names

    (batch,), contents = jax.export.symbolic_shape("batch"), {}
    action = jax.ShapeDtypeStruct((batch, spec.action_size), np.float32)
    observation = jax.ShapeDtypeStruct(
        (batch, *spec.observation_shape), np.uint8 if spec.image else np.float32
    )
    for name, (function, arguments) in functions.items():
        shapes = (action if x == "action" else observation for x in arguments)
        contents[name] = jax.export.export(jax.jit(function), platforms=_PLATFORMS)(*shapes).serialize(
            vjp_order=1
        )
    for name, path in files.items():
        if name in contents:
            with replacing(path) as file:
                file.write(contents[name])
        else:
            path.unlink(missing_ok=True)  # An earlier export's reward is not this policy's.
    description = {
        "task": run.config.task,
        "method": run.config.method,
        "env_steps": run.env_steps,
        **dataclasses.asdict(spec),
        **{
            name: {"file": files[name].name, "arguments": arguments}
            for name, (_, arguments) in functions.items()
        },
        "absorbing_reward": run.absorbing_reward,
        "discount": getattr(run.config.settings.agent, "discount", None),
        "jax": jax.__version__,
    }
    write_text(folder / DESCRIPTION_FILE, json.dumps(description, indent=2) + "\n")
    return description
