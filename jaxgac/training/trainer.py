"""`train`: runs the compiled loop chunk by chunk, and logs, evaluates and saves between chunks."""

import contextlib
import json
import logging
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from jaxgac.data.demos import Demonstrations, DemoSource
from jaxgac.data.expert import expert_replay
from jaxgac.envs import make_env
from jaxgac.errors import InputError, TrainingError
from jaxgac.files import write_text
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.config import DEMOS_FILE, Config, Request, new_config, resumed_config
from jaxgac.training.evaluation import Evaluation, make_evaluator
from jaxgac.training.folder import fresh_folder, holds_run, locked
from jaxgac.training.loop import Loop, TrainState
from jaxgac.training.methods import make_learner
from jaxgac.training.metrics import MetricsLog, Row, read_metrics
from jaxgac.training.run import RESULT_FILE, Run, load, read_result, score_sample

logger = logging.getLogger(__name__)


def train(
    task: str | None = None,
    method: str | None = None,
    *,
    preset: str | os.PathLike | None = None,
    demos: DemoSource | None = None,
    num_demos: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    backend: str | None = None,
    out: str | os.PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Run:
    """Trains a method on a task, or resumes the run in `out`.

    An argument that is left out takes its default in a new run, and its earlier value in a resumed one.

    Args:
        task: `walker_walk` by default.
        method: `gac` (the default) imitates demonstrations; `sac` learns from the task's reward.
        preset: `fast` (the default), `paper`, or a TOML file.
        demos: anything that `load_demos` reads. By default, the task's bundled demonstrations.
        num_demos: how many episodes to use, from the first. By default one bundled, or all of `demos`.
        steps: the run's total of environment steps. More than an earlier run took extends it.
        seed: 0 by default.
        backend: `auto` (the default), `mjx` or `native`.
        out: the run's folder. By default, a new one under `runs/`.
        overrides: settings that replace the preset's, such as `{"reward.estimator": "td"}`.
        progress: whether to draw a progress bar on standard error.

    Raises:
        InputError: before anything is compiled or written, if the request cannot be met.
        TrainingError: if learning diverges or a checkpoint cannot be saved.
    """
    began = time.perf_counter()
    request = Request(task, method, preset, demos, num_demos, steps, seed, backend, overrides or {})
    folder = None if out is None else Path(out).expanduser()
    config, shown = resumed_config(request, folder) if folder and holds_run(folder) else new_config(request)
    folder = folder or fresh_folder(f"{config.task}-{config.method}")
    result = read_result(folder)
    if result is None or result["env_steps"] != config.iterations * config.settings.loop.num_envs:
        with locked(folder):
            _Trainer(config, shown, folder, began).finish(progress)
    return load(folder)


class _Trainer:
    """Takes one run from its last checkpoint, or its start, to its last step."""

    def __init__(self, config: Config, demos: Demonstrations | None, folder: Path, began: float) -> None:
        self.config, self.folder, self.began = config, folder, began
        settings, self.num_envs = config.settings, config.settings.loop.num_envs
        self.log_every = settings.iterations(settings.loop.log_every)
        self.eval_every = settings.iterations(settings.loop.eval_every)
        self._claim_folder(demos)

        learner = make_learner(config.method, settings, config.spec)
        self.loop = Loop(settings, make_env(config.task, self.num_envs, config.backend), learner)
        self.demos = expert_replay(demos, config.spec) if demos else None
        eval_env = make_env(config.task, settings.loop.eval_episodes, config.backend)
        self.evaluate = make_evaluator(eval_env, learner, config.seed)

    def _claim_folder(self, demos: Demonstrations | None) -> None:
        config, folder = self.config, self.folder
        self.saved = Checkpoints(folder).latest()
        if self.saved is not None and self.saved > config.iterations * self.num_envs:
            raise InputError(
                f"The run in {folder} has already taken {self.saved:,} steps, so steps cannot be "
                f"{config.steps:,}. Ask for more, or use another --out."
            )
        config.write(folder)
        if demos and not (folder / DEMOS_FILE).exists():
            demos.save(folder / DEMOS_FILE)
        (folder / RESULT_FILE).unlink(missing_ok=True)
        self.checkpoints = Checkpoints(folder, writable=True)

    def finish(self, progress: bool) -> None:
        config = self.config
        self._announce()
        compiling = time.perf_counter()
        state = self._first_state()
        run_chunk = jax.jit(self.loop.run, donate_argnums=0).lower(state, self.demos, np.int32(0)).compile()
        compile_seconds = time.perf_counter() - compiling
        logger.info("Set up and compiled in %.0f s.", compile_seconds)

        first = done = int(state.iteration)
        evaluation, stepping, last_save = None, 0.0, time.perf_counter()
        with (
            contextlib.closing(MetricsLog(self.folder, self._earlier_rows(done))) as log,
            _deferred_signals() as caught,
            self._progress_bar(done, progress) as bar,
        ):
            while done < config.iterations:
                stop = min(
                    config.iterations, *((done // n + 1) * n for n in (self.log_every, self.eval_every))
                )
                stepping -= time.perf_counter()
                state = run_chunk(state, self.demos, np.int32(stop))
                done = int(state.iteration)
                stepping += time.perf_counter()
                if done == stop and (evaluation := self._report(state, log)):
                    bar.set_postfix_str(f"return {evaluation.return_mean:.0f}", refresh=False)
                bar.update(done * self.num_envs - bar.n)
                save_due = time.perf_counter() - last_save >= config.settings.loop.checkpoint_seconds
                if done == config.iterations or caught or save_due:
                    self._save(state)
                    last_save = time.perf_counter()
                    if caught:
                        bar.close()
                        logger.warning(
                            "Saved. Resume with: jaxgac train --out=%s", shlex.quote(str(self.folder))
                        )
                        break
            if evaluation is None and not caught:  # The checkpoint was already at the last step.
                evaluation = self._report(state, log)
        if done < config.iterations or evaluation is None:
            raise TrainingError(f"The run in {self.folder} was stopped by a signal.")

        result = evaluation.as_dict() | {
            "env_steps": done * self.num_envs,
            "seconds": self._seconds(),
            "compile_seconds": compile_seconds,
            "steps_per_second": (done - first) * self.num_envs / stepping if stepping else None,
            "demo_return": config.demos.return_mean if config.demos else None,
            "devices": 1,
        }
        write_text(self.folder / RESULT_FILE, json.dumps(result, indent=2) + "\n")

    def _announce(self) -> None:
        config, demos = self.config, self.config.demos
        logger.info(
            "Training %s on %s with %s physics, in %s.",
            config.method,
            config.task,
            config.backend,
            self.folder,
        )
        if demos:
            level = "" if demos.return_mean is None else f", with a return of {demos.return_mean:.0f}"
            logger.info("Imitating %d of the episodes in %s%s.", demos.episodes, demos.source, level)
        if self.saved is not None:
            logger.info("Resuming from step %s.", f"{self.saved:,}")

    def _first_state(self) -> TrainState:
        key = jax.random.key(self.config.seed)
        if self.saved is None:
            return jax.jit(self.loop.init)(key, self.demos)
        like = jax.eval_shape(self.loop.init, key, self.demos)
        clock = self.checkpoints.restore(self.saved, "clock", {"seconds": np.zeros((), np.float32)})
        self.began -= float(clock["seconds"])
        model = self.checkpoints.restore(self.saved, "model", like.model)
        rest = self.checkpoints.restore(self.saved, "loop", _without_model(like))
        return TrainState(model=model, **rest)

    def _earlier_rows(self, done: int) -> Iterator[Row]:
        """The rows that an unbroken run would have written so far, less the last step's.

        A shorter run reported on its last step wherever that fell, and a killed one went past its checkpoint.
        """
        for row in read_metrics(self.folder):
            iteration = row["env_steps"] // self.num_envs
            if iteration > done or iteration == self.config.iterations:
                continue
            if iteration % self.eval_every == 0:
                yield row
            elif iteration % self.log_every == 0:
                yield {name: value for name, value in row.items() if not name.startswith("eval/")}

    def _report(self, state: TrainState, log: MetricsLog) -> Evaluation | None:
        self._check_finite(state)
        done, evaluation = int(state.iteration), None
        metrics = {name: float(value) for name, value in jax.device_get(state.metrics).items()}
        if not any(metrics.values()):  # Nothing has been updated yet.
            metrics = {}
        if done % self.eval_every == 0 or done == self.config.iterations:
            evaluation = self.evaluate(state.model)
            metrics |= {"eval/return_mean": evaluation.return_mean, "eval/return_std": evaluation.return_std}
        log.write({"env_steps": done * self.num_envs, "seconds": self._seconds(), **metrics})
        return evaluation

    def _save(self, state: TrainState) -> None:
        self._check_finite(state)
        self.checkpoints.save(
            int(state.iteration) * self.num_envs,
            model=state.model,
            sample=score_sample(state.replay),
            loop=_without_model(state),
            clock={"seconds": np.array(self._seconds(), np.float32)},
        )

    def _check_finite(self, state: TrainState) -> None:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((state.model, state.metrics))):
            raise TrainingError(
                f"Training diverged by step {int(state.iteration) * self.num_envs:,}, and that state was not "
                "saved. Try lower learning rates."
            )

    def _seconds(self) -> float:
        return round(time.perf_counter() - self.began, 3)

    def _progress_bar(self, done: int, shown: bool) -> tqdm:
        return tqdm(
            total=self.config.iterations * self.num_envs,
            initial=done * self.num_envs,
            disable=not shown,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            miniters=1,
            smoothing=0.05,
            bar_format="{percentage:3.0f}%|{bar:20}| {n:,}/{total:,} steps{postfix}, {remaining} left",
        )


def _without_model(state: TrainState) -> dict[str, Any]:
    return {name: part for name, part in state._asdict().items() if name != "model"}


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Holds Ctrl-C and SIGTERM back until the block ends, so that the run can save first."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in numbers
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
