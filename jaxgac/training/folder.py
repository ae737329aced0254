"""Choosing and holding a run's folder."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxgac.errors import InputError
from jaxgac.training.config import (
    BEGUN_FILE,
    CONFIG_FILE,
    DEMOS_FILE,
    HELD_OUT_FILE,
    REWARD_FOLDER,
)

_LOCK_FILE = ".lock"


def holds_run(folder: Path) -> bool:
    """Tells an earlier run from a place for a new one, and refuses anything else."""
    if (folder / CONFIG_FILE).is_file():
        return True
    # Hidden files are a file manager's, or are left from a run that was killed as it began.
    ours = (".", DEMOS_FILE, HELD_OUT_FILE, REWARD_FOLDER) if (folder / BEGUN_FILE).exists() else "."
    if folder.is_file() or any(not path.name.startswith(ours) for path in folder.glob("*")):
        raise InputError(f"{folder} exists and is not a run. Choose a new or empty folder for --out.")
    return False


def fresh_folder(name: str) -> Path:
    """Makes a folder under `runs/` that no other run has, even one started in the same second."""
    stem = re.sub(r"[^\w.-]", "_", f"{name}-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    for count in itertools.count(1):
        folder = Path("runs", stem if count == 1 else f"{stem}-{count}")
        if not folder.exists():
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                break
        if not folder.parent.is_dir():
            raise InputError("runs is not a folder. Choose another place with --out.")
    return folder


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes from training in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another process is training in {folder}. Wait for it, or use another --out."
        ) from None
    with lock:
        yield
