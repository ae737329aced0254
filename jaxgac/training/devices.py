"""The devices and hosts that a run trains on."""

import dataclasses
import logging
import os
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxgac.errors import InputError, check_range

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Hardware:
    platform: str  # cpu, gpu or tpu.
    devices: int  # Over all hosts.

    @property
    def accelerator(self) -> bool:
        return self.platform != "cpu"


def share_gpu_memory() -> None:
    """JAX would take three quarters of a GPU's memory at its first use. This has no effect after that."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def find_hardware() -> Hardware:
    share_gpu_memory()
    # With no GPU in sight, JAX would pass over "cuda" to the next platform, or fail an assertion.
    if wanted := (jax.config.values["jax_platforms"] or "").partition(",")[0]:
        try:
            jax.devices(wanted)
        except (RuntimeError, AssertionError) as error:
            raise InputError(
                f"JAX_PLATFORMS asks for {wanted}, but JAX finds no such device. Check the driver, and that "
                f"jaxgac was installed with [cuda] or [tpu]. {error}"
            ) from error
    return Hardware(jax.default_backend(), jax.device_count())


def choose_devices(num_envs: int) -> list[Any]:
    """All the devices, or else the most among which the environments divide evenly."""
    devices = jax.devices()
    count = max(n for n in range(1, len(devices) + 1) if num_envs % n == 0)
    if count < len(devices):
        cause = f"loop.num_envs is {num_envs}, which does not divide among {len(devices)} devices"
        if jax.process_count() > 1:
            raise InputError(f"{cause}. Use a number of devices that divides it.")
        logger.warning("Note: %s, so this run uses %d.", cause, count)
    return devices[:count]


def join_hosts(coordinator: str, processes: int | None, process_id: int | None) -> None:
    """Starts `jax.distributed`. With `auto`, JAX reads all three from a TPU pod or a cluster's scheduler."""
    share_gpu_memory()
    if coordinator == "auto":
        try:
            return jax.distributed.initialize(num_processes=processes, process_id=process_id)
        except ValueError as error:
            raise InputError(f"No cluster was found ({error}) Give --coordinator=HOST:PORT.") from error
    host, _, port = coordinator.rpartition(":")
    if not host or not port.isdecimal() or processes is None or process_id is None:
        raise InputError(
            "Give --coordinator=HOST:PORT with --processes and --process_id, or --coordinator=auto."
        )
    check_range("processes", processes, 1, 2**16)
    check_range("process_id", process_id, 0, processes - 1)
    # JAX would listen on every interface. A coordinator on loopback stays there.
    own = coordinator if host in ("127.0.0.1", "localhost", "[::1]") else None
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=own,
    )


def is_lead() -> bool:
    """Whether this is the one process that evaluates and writes logs."""
    return jax.process_index() == 0


def on_any_host(*flags: bool) -> list[bool]:
    """Hosts must save and stop together, whichever one's clock or signal calls for it."""
    if jax.process_count() == 1:
        return list(flags)
    return multihost_utils.process_allgather(np.array(flags)).any(0).tolist()


def wait_for_hosts(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)
