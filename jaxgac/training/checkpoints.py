"""Orbax checkpoints, in `checkpoints/<env_steps>/`.

A checkpoint has several parts that are restored separately, so that evaluation never reads the replay buffer.
Each is stored as a flat dict from a leaf's path to its array, which no change of class names can break.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp

from jaxgac.errors import InputError, TrainingError
from jaxgac.types import PyTree, path_name

_KEPT = 2


def _flatten(tree: PyTree) -> dict[str, PyTree]:
    # Orbax refuses arrays without entries, such as the activations of a model that has none.
    return {path_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree) if leaf.size}


class Checkpoints:
    """The checkpoints of one run. Only the process that trains it may open them as `writable`."""

    def __init__(self, run: Path, *, writable: bool = False) -> None:
        self._folder = run.resolve() / "checkpoints"  # Orbax refuses relative paths.
        options = ocp.CheckpointManagerOptions(
            max_to_keep=_KEPT,
            enable_async_checkpointing=False,
            create=writable,
            cleanup_tmp_directories=writable,
        )
        self._manager = ocp.CheckpointManager(self._folder, options=options)

    def latest(self) -> int | None:
        """The environment steps of the newest complete checkpoint."""
        return self._manager.latest_step()

    def save(self, env_steps: int, **parts: PyTree) -> None:
        """Returns once the checkpoint is complete."""
        items = {name: ocp.args.StandardSave(_flatten(tree)) for name, tree in parts.items()}
        try:
            self._manager.save(env_steps, args=ocp.args.Composite(**items), force=True)
        except (OSError, ValueError) as error:
            raise TrainingError(f"Could not save a checkpoint in {self._folder}: {error}") from error

    def restore(self, env_steps: int, part: str, like: PyTree, *, whole: bool = True) -> PyTree:
        """Reads one part, in the structure, shapes and shardings of `like`, or else onto the first device.

        Unless `whole`, `like` may leave some of the part out.
        """
        first = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
        target = {
            name: jax.ShapeDtypeStruct(
                leaf.shape, leaf.dtype, sharding=getattr(leaf, "sharding", None) or first
            )
            for name, leaf in _flatten(like).items()
        }
        try:
            # Without a target, Orbax reads every array that there is.
            request = ocp.args.Composite(**{part: ocp.args.StandardRestore(target if whole else None)})
            arrays = self._manager.restore(env_steps, args=request)[part]
        except Exception as error:  # The storage layer reports a damaged file as a plain Exception.
            raise InputError(
                f"Cannot read the checkpoint {self._folder / str(env_steps)}: {error}"
            ) from error
        return jax.tree.map_with_path(
            lambda path, leaf: arrays[path_name(path)] if leaf.size else jnp.zeros_like(leaf),
            like,
        )
