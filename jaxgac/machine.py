"""What this machine has: its cores, and the memory for work that is refused if it cannot fit."""

import os

import psutil

from jaxgac.errors import InputError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    return psutil.virtual_memory().available


def check_memory(numbers: float, work: str, advice: str, itemsize: int = 8) -> None:
    """`numbers` is how many values, of `itemsize` bytes each, `work` holds at its peak."""
    if numbers < 1e6:  # Not worth the system call.
        return
    if (needed := itemsize * numbers) > (free := free_memory()):
        raise InputError(
            f"{work} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {advice}"
        )
