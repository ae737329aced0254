"""The size of a run's networks and replay buffer, worked out before anything is built."""

import jax

from jaxgac.errors import InputError
from jaxgac.machine import check_memory, free_memory
from jaxgac.training.devices import Hardware
from jaxgac.training.methods import Learner
from jaxgac.training.settings import Settings
from jaxgac.types import EnvSpec, tree_bytes

_WHILE_SAVING = 2  # Copies in the host's memory.


def replay_bytes(settings: Settings, spec: EnvSpec) -> float:
    observations = 8.0 * spec.observation_size
    if pixels := settings.pixels:  # One frame for each step and each start, and two stacks' frame numbers.
        observations = (
            spec.observation_size / pixels.frames * (1 + 1 / spec.episode_length) + 8 * pixels.frames
        )
    return settings.loop.replay_size * (observations + 4 * spec.action_size + 10)


def check_run_fits(settings: Settings, learner: Learner, hardware: Hardware) -> None:
    model = tree_bytes(jax.eval_shape(lambda: learner.init(jax.random.key(0))))
    check_memory(_WHILE_SAVING * model, "Training these networks", "Make them narrower.")
    size, rooms = replay_bytes(settings, learner.spec), {"memory": free_memory() / _WHILE_SAVING - model}
    if hardware.accelerator and (stats := jax.local_devices()[0].memory_stats()):
        rooms[f"{hardware.platform} memory"] = stats["bytes_limit"] * hardware.devices
    for name, room in rooms.items():
        if size > room:
            most = int(0.9 * settings.loop.replay_size * room / size)
            raise InputError(
                f"The replay buffer needs {size / 1e9:,.1f} GB, and the free {name} has room for "
                f"{room / 1e9:,.1f} GB. Lower loop.replay_size, to {most:,} at most."
            )
