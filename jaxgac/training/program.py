"""The loop as one compiled program, over a mesh of devices and for one seed or several.

A state is made of whole arrays, which only their shardings tie to devices: environments and their columns of
the replay buffer are split, and the rest is copied. So a checkpoint opens on any number of devices.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxgac.data.frames import Frames
from jaxgac.data.replay import Replay
from jaxgac.machine import check_memory
from jaxgac.training.loop import Loop, TrainState
from jaxgac.types import PyTree

AXIS = "devices"
_REPLAY: Any = P(None, AXIS), P(), P(None, AXIS), P(AXIS)
_FRAMES: Any = P(None, AXIS), P(AXIS)


def local(tree: PyTree) -> PyTree:
    """This process's first copy of arrays that every device holds."""
    return jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)


class Program:
    """Trains `seeds` runs at once. With several, their joined state has a leading axis under `vmap`.

    Attributes:
        like: the shapes and shardings of one run's state.
    """

    def __init__(self, loop: Loop, demos: Replay | None, devices: Sequence[Any], seeds: int = 1) -> None:
        self._mesh, self._seeds = Mesh(np.array(devices), (AXIS,)), seeds
        # It runs once, so optimising it would cost more than it saves.
        init = jax.jit(loop.init, compiler_options={"xla_backend_optimization_level": 0})
        self._init = functools.partial(init, demos=demos)
        self._loop = dataclasses.replace(loop, axis_name=AXIS if len(devices) > 1 else None)
        shapes = init.eval_shape(jax.random.key(0), demos=demos)
        replay = Replay(*_REPLAY)._replace(frames=shapes.replay.frames and Frames(*_FRAMES))
        layout: Any = P(), replay, P(AXIS), P(), P(), P(), P(AXIS)
        self._specs = jax.tree.broadcast(TrainState(*layout), shapes)
        self.like = self._placed(shapes, self._specs)
        self._demos = jax.tree.map(lambda x: _spread(x, NamedSharding(self._mesh, P())), demos)
        # Whole-number scalars count steps and updates. Seeds share them, so that branches stay branches.
        self._axes = jax.tree.map(lambda x: seeds > 1 and bool(x.ndim or x.dtype != jnp.int32), shapes)
        self._joined_specs = jax.tree.map(
            lambda own, spec: P(None, *spec) if own else spec, self._axes, self._specs
        )

    def lower(self) -> jax.stages.Lowered:
        """`Loop.run`, ready to compile. It needs no state, so one can be built meanwhile."""
        run: Any = self._loop.run
        if self._seeds > 1:
            axes = jax.tree.map(lambda own: 0 if own else None, self._axes)
            run = jax.vmap(run, (axes, None, None), axes)
        specs = self._joined_specs
        if self._loop.axis_name:
            run = jax.shard_map(
                run, mesh=self._mesh, in_specs=(specs, P(), P()), out_specs=specs, check_vma=False
            )
        joined = self._placed(jax.eval_shape(self._stack, [self.like] * self._seeds), specs)
        return jax.jit(run, donate_argnums=0, out_shardings=self._shardings(specs)).lower(
            joined, self._demos, np.int32(0)
        )

    def runner(self, compiled: jax.stages.Compiled) -> Callable[[TrainState, int], TrainState]:
        """Returns `run(joined state, stop)`, which reuses the state's buffers."""
        # An accelerator refuses by itself.
        if jax.default_backend() == "cpu" and (memory := compiled.memory_analysis()):
            advice = "Lower the batch sizes or the networks' widths."
            check_memory(memory.temp_size_in_bytes, "A step of training", advice)
        return lambda state, stop: compiled(state, self._demos, np.int32(stop))

    def start(self, seed: int) -> TrainState:
        """One run's first state. Every process builds the whole of it, and keeps its own part."""
        state, shardings = self._init(jax.random.key(seed)), self._shardings(self._specs)
        # A buffer of images can fill most of the memory, so one device takes it without a copy.
        return jax.tree.map(_spread if self._loop.axis_name else jax.device_put, state, shardings)

    def restart(self, state: TrainState, seed: int) -> TrainState:
        """For a simulator whose state was not saved."""
        key = jax.random.fold_in(jax.random.key(seed), int(state.iteration))
        env = jax.tree.map(_spread, self._loop.env.reset(key), self._shardings(self._specs.env))
        return jax.jit(self._loop.restart, out_shardings=self._shardings(self._specs))(state, env)

    def join(self, states: Sequence[TrainState]) -> TrainState:
        if self._seeds == 1:
            return states[0]
        return jax.jit(self._stack, out_shardings=self._shardings(self._joined_specs))(states)

    def member(self, state: TrainState, index: int, *names: str) -> list[PyTree]:
        """The named parts of one run's state."""
        return [
            jax.tree.map(
                lambda own, x: x[index] if own else x, getattr(self._axes, name), getattr(state, name)
            )
            for name in names
        ]

    def _stack(self, states: Sequence[TrainState]) -> TrainState:
        return jax.tree.map(lambda own, *leaves: jnp.stack(leaves) if own else leaves[0], self._axes, *states)

    def _shardings(self, specs: PyTree) -> PyTree:
        return jax.tree.map(lambda spec: NamedSharding(self._mesh, spec), specs)

    def _placed(self, shapes: PyTree, specs: PyTree) -> PyTree:
        return jax.tree.map(
            lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
            shapes,
            self._shardings(specs),
        )


def _spread(array: Any, sharding: NamedSharding) -> jax.Array:
    # Each part is copied, because the loop writes over the buffers that it is given.
    whole = np.asarray(array)
    return jax.make_array_from_callback(whole.shape, sharding, lambda index: np.array(whole[index]))
