"""Refusing work that cannot fit, before any of it is allocated."""

import psutil

from jaxgac.errors import InputError


def check_memory(numbers: float, work: str, advice: str) -> None:
    """`numbers` is how many float64 values `work` holds at its peak."""
    if numbers < 1e6:  # Not worth the system call.
        return
    needed, free = 8 * numbers, psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{work} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {advice}"
        )
