"""One run's folder while it trains: its config, checkpoints, rows of metrics and result."""

import dataclasses
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.errors import InputError
from jaxgac.files import write_text
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.devices import is_lead, wait_for_hosts
from jaxgac.training.loop import TrainState
from jaxgac.training.metrics import MetricsLog, Row, read_metrics
from jaxgac.training.planning import Plan
from jaxgac.training.run import RESULT_FILE
from jaxgac.types import Transition


class Journal:
    """Every host saves its part of a checkpoint. Only the lead writes anything else.

    Attributes:
        saved: the environment steps of the checkpoint that training goes on from, or 0.
    """

    def __init__(self, plan: Plan, folder: Path, began: float) -> None:
        config = plan.config
        self.plan, self.config, self.folder, self._began = plan, config, folder, began
        loop = config.settings.loop
        self.log_every, self.eval_every = map(config.settings.iterations, (loop.log_every, loop.eval_every))
        self.saved = Checkpoints(folder).latest() or 0
        if self.saved > config.env_steps:
            raise InputError(
                f"The run in {folder} has already taken {self.saved:,} steps, so steps cannot be "
                f"{config.steps:,}. Ask for more, or use another --out."
            )
        wait_for_hosts("checked")
        if is_lead():
            config.write(folder, plan.write_inputs)
            (folder / RESULT_FILE).unlink(missing_ok=True)
            Checkpoints(folder).set_aside_after(self.saved)
        wait_for_hosts("claimed")
        self._checkpoints = Checkpoints(folder, writable=True)
        self._log: MetricsLog | None = None

    def likeness(self) -> str:
        """Runs for which this is equal can share one program."""
        # Gymnasium's copies cannot be mapped over.
        seed = self.config.seed if self.config.backend == "gymnasium" else 0
        return repr((self.saved, dataclasses.replace(self.config, seed=seed, versions={})))

    def seconds(self) -> float:
        """The run's wall time so far."""
        return round(time.perf_counter() - self._began, 3)

    def restore(self, like: TrainState) -> TrainState:
        seconds = jax.ShapeDtypeStruct((), np.float32, sharding=like.iteration.sharding)
        clock = self._checkpoints.restore(self.saved, "clock", {"seconds": seconds})
        self._began -= float(clock["seconds"])
        model = self._checkpoints.restore(self.saved, "model", like.model)
        failures = jnp.zeros_like(like.failures, device=like.failures.sharding)
        if self._checkpoints.has(self.saved, "failures"):  # Formats before 4 have none.
            failures = self._checkpoints.restore(self.saved, "failures", {"count": like.failures})["count"]
        loop = self._checkpoints.restore(self.saved, "loop", _loop_part(like))
        return TrainState(model=model, failures=failures, **loop)

    def save(self, state: TrainState, sample: Transition) -> None:
        self._checkpoints.save(
            int(state.iteration) * self.config.settings.stride,
            model=state.model,
            sample=sample,
            loop=_loop_part(state),
            failures={"count": state.failures},
            clock={"seconds": np.array(self.seconds(), np.float32)},
        )

    def __enter__(self) -> "Journal":
        self._log = MetricsLog(self.folder, self._earlier_rows()) if is_lead() else None
        return self

    def __exit__(self, *_: object) -> None:
        if self._log:
            self._log.close()

    def log(self, env_steps: int, metrics: Row) -> None:
        assert self._log
        self._log.write({"env_steps": env_steps, "seconds": self.seconds(), **metrics})

    def finish(self, figures: dict[str, Any]) -> None:
        demos = self.config.demos
        result = figures | {
            "env_steps": self.config.env_steps,
            "seconds": self.seconds(),
            "demo_return": demos.return_mean if demos else None,
        }
        write_text(self.folder / RESULT_FILE, json.dumps(result, indent=2) + "\n")

    def _earlier_rows(self) -> Iterator[Row]:
        """The rows that an unbroken run would have written so far, less the last step's.

        A shorter run reported on its last step wherever that fell, and a killed one went past its checkpoint.
        """
        for row in read_metrics(self.folder):
            iteration = row["env_steps"] // self.config.settings.stride
            if row["env_steps"] > self.saved or iteration == self.config.iterations:
                continue
            if iteration % self.eval_every == 0:
                yield row
            elif iteration % self.log_every == 0:
                yield {name: value for name, value in row.items() if not name.startswith("eval/")}


def _loop_part(state: TrainState) -> dict[str, Any]:
    return {name: part for name, part in state._asdict().items() if name not in ("model", "failures")}
