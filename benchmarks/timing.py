"""What the speed benchmarks share."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax

from jaxgac.data.expert import expert_replay
from jaxgac.data.loading import load_demos
from jaxgac.envs import make_env
from jaxgac.training.demonstrations import fit
from jaxgac.training.loop import CHUNK, Loop
from jaxgac.training.methods import make_learner
from jaxgac.training.program import Program
from jaxgac.training.settings import Settings


def medians(functions: list[Callable[[], object]], repeats: int) -> list[float]:
    """Times the functions in turn, after one call each to compile."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(repeats + 1):
        for function, own in zip(functions, times, strict=True):
            began = time.perf_counter()
            jax.block_until_ready(function())
            own.append(time.perf_counter() - began)
    return [statistics.median(own[1:]) for own in times]


class Training:
    """The program behind `train` on all devices, without its folder and logs."""

    def __init__(
        self,
        task: str,
        method: str,
        settings: Settings,
        backend: str = "auto",
        seed: int = 0,
        shown: Any = None,
    ) -> None:
        """`shown` are the demonstrations, by default the task's first bundled one."""
        env = make_env(task, settings.loop.num_envs, backend, settings.pixels)
        self.learner = make_learner(method, settings, env.spec)
        self.loop = Loop(settings, env, self.learner)
        demos = None
        if self.learner.imitates:
            demos = expert_replay(
                fit(shown or load_demos(task, 1), task, env.simulator, settings.pixels), env.spec
            )
        self.program = Program(self.loop, demos, jax.devices())
        self._run = self.program.runner(self.program.lower().compile())
        self.state = self.program.start(seed)

    @property
    def steps(self) -> int:
        return int(self.state.iteration) * self.loop.settings.stride

    def advance(self, iterations: int) -> Any:
        stop = int(self.state.iteration) + iterations
        for _ in range(-(-iterations // CHUNK)):
            self.state = self._run(self.state, stop)
        return jax.block_until_ready(self.state.iteration)
