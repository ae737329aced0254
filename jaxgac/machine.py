"""What this machine has: its cores, and the memory for work that is refused if it cannot fit."""

import os

import psutil

from jaxgac.errors import InputError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    return psutil.virtual_memory().available


def check_memory(needed: float, work: str, advice: str) -> None:
    """`needed` is the bytes that `work` holds at its peak. A few megabytes are not worth a system call."""
    if needed > 8e6 and needed > (free := free_memory()):
        raise InputError(
            f"{work} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {advice}"
        )
