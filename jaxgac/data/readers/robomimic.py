"""robomimic's HDF5 files. `dones` may mark success on any row, so it is not read."""

import json
from collections.abc import Iterator
from typing import Any

from jaxgac.data.episode import Episode
from jaxgac.errors import InputError
from jaxgac.limits import read_dataset


def read(file: Any) -> Iterator[Episode]:
    data = file["data"]
    task = json.loads(data.attrs.get("env_args", "{}")).get("env_name")
    for name in sorted((key for key in data if key.startswith("demo_")), key=lambda key: int(key[5:])):
        demo = data[name]
        if "obs" not in demo:
            raise InputError(f"{name} has no obs. Add them with robomimic's dataset_states_to_obs.py.")
        keys = [key for key, values in demo["obs"].items() if values.ndim <= 2] or list(demo["obs"])
        notes = [f"The observation is {', '.join(keys)}, in that order. --columns=obs=... chooses."]
        notes += [f"Dropped the images {key}." for key in demo["obs"] if key not in keys]
        here, reached = (
            {key: read_dataset(demo[side][key]) for key in keys} if side in demo else None
            for side in ("obs", "next_obs")
        )
        actions, rewards = (
            read_dataset(demo[key]) if key in demo else None for key in ("actions", "rewards")
        )
        yield Episode(
            here, actions, rewards, reached, final=False, name=name, origin={"task": task}, notes=tuple(notes)
        )
