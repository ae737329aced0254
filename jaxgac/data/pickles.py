"""The one place that unpickles, and only on request: replay buffers of pytorch_sac and of GAC's authors."""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from jaxgac.errors import InputError


class _Inert:
    """Stands in for a class of the writer's. It keeps the attributes and runs nothing."""

    def __init__(self, *_: object) -> None:
        pass


_ARRAY_MODULES = (
    "numpy",
    "numpy.core.multiarray",
    "numpy._core.multiarray",
    "numpy.core.numeric",
    "numpy._core.numeric",
)
_ARRAY_BUILDERS = {
    "ndarray": np.ndarray,
    "dtype": np.dtype,
    "_reconstruct": np.zeros(1).__reduce__()[0],
    "_frombuffer": np.zeros(1).__reduce_ex__(5)[0],
    "scalar": np.int64(0).__reduce__()[0],
}
_STAND_INS = {("demonstrations", "Demonstrations"), ("replay_buffer", "ReplayBuffer"), ("torch", "device")}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module in _ARRAY_MODULES and name in _ARRAY_BUILDERS:
            return _ARRAY_BUILDERS[name]
        if (module, name) == ("_codecs", "encode"):  # How protocol 2 spells bytes.
            return lambda text, _: text.encode("latin-1")
        if (module.rpartition(".")[2], name) in _STAND_INS:
            return _Inert
        raise pickle.UnpicklingError(
            f"it names {module}.{name}, which is neither an array nor a replay buffer."
        )


def read_pickle(path: str | os.PathLike) -> dict[str, np.ndarray]:
    """Returns the buffer's valid rows, oldest first, with the keys that `load_demos` reads."""
    try:
        with Path(path).expanduser().open("rb") as file:
            buffer = _Unpickler(file).load()
        # A ring over memory that was never initialised.
        rows = np.roll(np.arange(len(buffer.obses)), -buffer.idx) if buffer.full else np.arange(buffer.idx)
        terminals = buffer.not_dones_no_max[rows] == 0
        return {
            "observations": buffer.obses[rows],
            "next_observations": buffer.next_obses[rows],
            "actions": buffer.actions[rows],
            "rewards": buffer.rewards[rows],
            "terminals": terminals,
            "timeouts": (buffer.not_dones[rows] == 0) & ~terminals,
        }
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"Cannot convert {path}: {error}") from error
