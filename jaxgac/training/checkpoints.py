"""Orbax checkpoints, in `checkpoints/<env_steps>/`.

A checkpoint has several parts that are restored separately, so that evaluation never reads the replay buffer.
Each is stored as a flat dict from a leaf's path to its array, which no change of class names can break.
"""

import json
import logging
import shutil
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

from jaxgac.errors import InputError, TrainingError
from jaxgac.files import write_text
from jaxgac.machine import check_memory
from jaxgac.training.devices import is_lead
from jaxgac.types import PyTree, path_name, tree_bytes

logger = logging.getLogger(__name__)
_KEPT = 2
_SUMS_FILE = "checksums.json"


def _flatten(tree: PyTree) -> dict[str, PyTree]:
    # Orbax refuses arrays without entries, such as the activations of a model that has none.
    return {path_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree) if leaf.size}


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return total


class Checkpoints:
    """The checkpoints of one run. Only the process that trains it may open them as `writable`."""

    def __init__(self, run: Path, *, writable: bool = False) -> None:
        self._folder = run.resolve() / "checkpoints"  # Orbax refuses relative paths.
        if writable:
            options = ocp.CheckpointManagerOptions(
                max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
            )
            self._manager = ocp.CheckpointManager(self._folder, options=options)

    def latest(self, without: str | None = None) -> int | None:
        """The environment steps of the newest checkpoint that is intact, apart from the part `without`."""
        for env_steps in (saved := self._saved()):
            if not (file := self._damaged_file(env_steps, without)):
                return env_steps
            if env_steps == saved[-1]:
                raise InputError(f"The run has no intact checkpoint: {file} is damaged or missing.")
            logger.warning("Note: %s is damaged or missing, so the checkpoint before it is used.", file)
        return None

    def set_aside_after(self, env_steps: int) -> None:
        """Moves damaged checkpoints from where new ones will go."""
        for newer in (steps for steps in self._saved() if steps > env_steps):
            shutil.rmtree(place := self._folder.with_name(f"damaged-{newer}"), ignore_errors=True)
            (self._folder / str(newer)).rename(place)

    def has(self, env_steps: int, part: str) -> bool:
        return (self._folder / str(env_steps) / part).is_dir()

    def save(self, env_steps: int, **parts: PyTree) -> None:
        """Returns once the checkpoint is complete."""
        items = {name: ocp.args.StandardSave(_flatten(tree)) for name, tree in parts.items()}
        try:
            self._check_room()
            self._manager.save(env_steps, args=ocp.args.Composite(**items), force=True)
        except Exception as error:  # The storage layer has errors of its own.
            cause = str(error).split(" [")[0]  # What follows is the layer's whole configuration.
            raise TrainingError(
                f"Could not save a checkpoint in {self._folder}: {cause}. The earlier ones are intact."
            ) from error
        if is_lead():
            root = self._folder / str(env_steps)
            sums = {x.relative_to(root).as_posix(): _checksum(x) for x in root.rglob("*") if x.is_file()}
            write_text(root / _SUMS_FILE, json.dumps(sums))

    def restore(self, env_steps: int, part: str, like: PyTree) -> PyTree:
        """Reads what `like` has of one part, in its shapes and shardings, or else onto the first device."""
        size = tree_bytes(like) / jax.process_count()
        check_memory(size, f"The run in {self._folder.parent}", "Open it on a larger machine.")
        first = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
        target = {
            name: jax.ShapeDtypeStruct(
                leaf.shape, leaf.dtype, sharding=getattr(leaf, "sharding", None) or first
            )
            for name, leaf in _flatten(like).items()
        }
        request = ocp.args.PyTreeRestore(
            target, ocp.checkpoint_utils.construct_restore_args(target), partial_restore=True
        )
        try:
            arrays = ocp.Checkpointer(ocp.PyTreeCheckpointHandler()).restore(
                self._folder / str(env_steps) / part, args=request
            )
            if missing := [name for name in target if not isinstance(arrays.get(name), jax.Array)]:
                raise ValueError(f"it lacks {missing[0]}.")
        except Exception as error:  # The storage layer reports a damaged file as a plain Exception.
            raise InputError(
                f"Cannot read the checkpoint {self._folder / str(env_steps)}: {error}"
            ) from error
        return jax.tree.map_with_path(
            lambda path, leaf: arrays[path_name(path)] if leaf.size else jnp.zeros_like(leaf),
            like,
        )

    def _check_room(self) -> None:
        """A save that is bound to fail would fill the disk to its last byte, for other programs too."""
        files = (x for newest in self._saved()[:1] for x in (self._folder / str(newest)).rglob("*"))
        needed, free = sum(x.stat().st_size for x in files), shutil.disk_usage(self._folder).free
        if free < needed:
            raise OSError(
                f"the disk has {free / 1e6:,.1f} MB free, and the last one took {needed / 1e6:,.1f}"
            )

    def _saved(self) -> list[int]:
        """Newest first. A save that did not finish has a longer name."""
        return sorted((int(x.name) for x in self._folder.glob("*") if x.name.isdecimal()), reverse=True)

    def _damaged_file(self, env_steps: int, without: str | None) -> Path | None:
        root = self._folder / str(env_steps)
        if not (file := root / _SUMS_FILE).exists():  # Before format 4, or after a kill just as it was saved.
            return None if self.has(env_steps, "model") else root / "model"
        try:
            for name, total in json.loads(file.read_bytes()).items():
                if name.partition("/")[0] != without and not (
                    (file := root / name).is_file() and _checksum(file) == total
                ):
                    return file
        except (OSError, ValueError, AttributeError):
            return file
        return None
