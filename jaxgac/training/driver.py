"""Runs the compiled loop chunk by chunk, and logs, evaluates and saves between chunks."""

import concurrent.futures
import contextlib
import functools
import logging
import shlex
import sys
import time
from collections.abc import Sequence

import jax
import numpy as np
from tqdm import tqdm

from jaxgac.data.expert import expert_replay, remarks
from jaxgac.envs.registry import runs_own_code
from jaxgac.errors import InputError, TrainingError
from jaxgac.training.devices import choose_devices, is_lead, on_any_host
from jaxgac.training.evaluation import Evaluation, make_evaluator
from jaxgac.training.journal import Journal
from jaxgac.training.loop import Loop, TrainState
from jaxgac.training.memory import replay_bytes
from jaxgac.training.methods import Model, make_learner
from jaxgac.training.program import Program, local
from jaxgac.training.run import score_sample
from jaxgac.training.signals import deferred_signals
from jaxgac.types import Metrics

logger = logging.getLogger(__name__)
_TOLERATED = 10  # Failures of the simulator, beyond one for each environment, that never stop a run.


def drive(journals: Sequence[Journal], progress: bool) -> None:
    """Takes runs that differ only in their seeds from their last checkpoint, or their start, to their end."""
    _Driver(journals).finish(progress and is_lead())


class _Driver:
    def __init__(self, journals: Sequence[Journal]) -> None:
        self.journals, self.first = journals, journals[0]
        self.config = config = self.first.config
        settings, self.stride = config.settings, config.settings.stride
        self.devices, self.done = choose_devices(settings.loop.num_envs), self.first.saved // self.stride
        self._announce()

        began = time.perf_counter()
        plan, env = self.first.plan, config.make_env(settings.loop.num_envs)
        if env.spec != config.spec:
            raise InputError(
                f"{config.task} has changed since the run began: it was {config.spec}, and is {env.spec}."
            )
        learner = make_learner(config.method, settings, config.spec, plan.reward_network)
        self.sample = jax.jit(functools.partial(score_sample, learner))
        demos = expert_replay(plan.demos, config.spec) if plan.demos else None
        loop = Loop(settings, env, learner, pay=plan.reward.payer(config) if plan.reward else None)
        self.program = program = Program(loop, demos, self.devices, len(journals))
        compared = (None, None) if env.simulator.has_reward else (plan.demos, plan.held_out)
        # A few episodes take seconds longer on an accelerator than on its host.
        backend = "auto" if config.hardware.accelerator else config.backend
        eval_env = config.make_env(settings.loop.eval_episodes, backend)
        self.evaluate = make_evaluator(eval_env, learner, *compared)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            compiled = pool.submit(program.lower().compile)
            starts = [x.restore(program.like) if x.saved else program.start(x.config.seed) for x in journals]
            if self.done and env.simulator.on_host:
                logger.warning(
                    "Note: the state of %s cannot be saved, so new episodes start here.", config.task
                )
                starts = [program.restart(starts[0], config.seed)]
            self.state = program.join(starts)
            self.run_chunk = program.runner(compiled.result())
        self.compile_seconds = time.perf_counter() - began
        logger.info("Set up and compiled in %.0f s.", self.compile_seconds)

    def finish(self, progress: bool) -> None:
        config, first = self.config, self.done
        intervals = self.first.log_every, self.first.eval_every
        evaluations, stepping, saving, last_save = [], 0.0, 0.0, time.perf_counter()
        with contextlib.ExitStack() as stack:
            caught = stack.enter_context(deferred_signals())
            bar = stack.enter_context(self._progress_bar(progress))
            for journal in self.journals:
                stack.enter_context(journal)
            if self.done == config.iterations:  # The last checkpoint was saved, but not the result.
                evaluations = self._report()
            while self.done < config.iterations:
                stop = min(config.iterations, *((self.done // n + 1) * n for n in intervals))
                stepping -= time.perf_counter()
                self.state = self.run_chunk(self.state, stop)
                self.done = int(self.state.iteration)
                stepping += time.perf_counter()
                if self.done == stop and (evaluations := self._report()):
                    bar.set_postfix_str(", ".join(map(str, evaluations)), refresh=False)
                bar.update(self.done * self.stride - bar.n)
                waited = time.perf_counter() - last_save
                stopped, save_due = on_any_host(
                    bool(caught), waited >= config.settings.loop.checkpoint_seconds
                )
                if self.done == config.iterations or stopped or save_due:
                    saving -= time.perf_counter()
                    self._save()
                    saving += (last_save := time.perf_counter())
                if stopped and self.done < config.iterations:
                    bar.close()
                    self._say_how_to_resume()
                    raise TrainingError(f"The run in {self.first.folder} was stopped by a signal.")
            figures = {
                "compile_seconds": self.compile_seconds,
                "save_seconds": saving,
                "steps_per_second": (self.done - first) * self.stride / stepping if stepping else None,
                "devices": len(self.devices),
            }
            for journal, evaluation in zip(self.journals, evaluations, strict=is_lead()):
                journal.finish(evaluation.as_dict() | figures)

    def _announce(self) -> None:
        config, demos, count = self.config, self.config.demos, len(self.devices)
        where = ", ".join(str(journal.folder) for journal in self.journals)
        devices = f" on {count} devices" * (count > 1)
        logger.info(
            "Training %s on %s with %s physics%s, in %s.",
            config.method,
            config.task,
            config.backend,
            devices,
            where,
        )
        if demos:
            level = "" if demos.return_mean is None else f", with a return of {demos.return_mean:.0f}"
            logger.info("Imitating %d of the episodes in %s%s.", demos.episodes, demos.source, level)
        if frozen := config.reward:
            logger.info(
                "Its reward is the one that %s learned on %s, in %s.",
                frozen.method,
                frozen.task,
                frozen.source,
            )
        if shown := self.first.plan.demos:
            for remark in remarks(shown, config.task, config.backend, config.spec):
                logger.warning("Note: %s", remark)
        if config.settings.pixels:
            size = replay_bytes(config.settings, config.spec) / 1e9
            logger.info(
                "It sees %s images of shape %s, whose replay takes %.1f GB.",
                config.settings.pixels.renderer,
                config.spec.image,
                size,
            )
        if self.done:
            logger.info("Resuming from step %s.", f"{self.first.saved:,}")

    def _say_how_to_resume(self) -> None:
        task = f" --task={shlex.quote(self.config.task)}" * runs_own_code(self.config.task)
        for journal in self.journals:
            logger.warning(
                "Saved. Resume with: jaxgac train --out=%s%s", shlex.quote(str(journal.folder)), task
            )

    def _report(self) -> list[Evaluation]:
        """Writes each run's row, and returns their evaluations if any are due."""
        evaluations = []
        for index, journal in enumerate(self.journals):
            (model, latest), failures = self._learned(index), self._failures(index)
            if not is_lead():
                continue
            # Before the first update, every metric is zero.
            row = {name: float(value) for name, value in latest.items()} if any(latest.values()) else {}
            row |= {"env/failures": failures} if failures else {}
            if self.done % journal.eval_every == 0 or self.done == self.config.iterations:
                evaluations.append(self.evaluate(model, journal.config.seed))
                row |= evaluations[-1].as_row()
            journal.log(self.done * self.stride, row)
        return evaluations

    def _save(self) -> None:
        for index, journal in enumerate(self.journals):
            # Orbax would compile a program for each of the model's arrays, to share out their saving.
            model, _ = self._learned(index)
            state = TrainState(*self.program.member(self.state, index, *TrainState._fields))
            journal.save(state._replace(model=model), self.sample(model, state.replay))

    def _learned(self, index: int) -> tuple[Model, Metrics]:
        """One run's model and latest metrics, on the host. They must be finite."""
        model, metrics = jax.device_get(local(self.program.member(self.state, index, "model", "metrics")))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((model, metrics))):
            raise TrainingError(
                f"Training in {self.journals[index].folder} diverged by step {self.done * self.stride:,}, "
                "and that state was not saved. Try lower learning rates."
            )
        return model, metrics

    def _failures(self, index: int) -> int:
        """The episodes in which the simulator blew up. If that is most of them, the run stops."""
        counts = self.state.failures, self.state.replay.starts_added
        failures, begun = (int(local(x.sum(-1)).ravel()[index]) for x in counts)
        if failures >= _TOLERATED + self.config.settings.loop.num_envs and 2 * failures > begun:
            raise TrainingError(
                f"The simulator of {self.config.task} keeps returning NaN or huge numbers: "
                f"{failures:,} times by step {self.done * self.stride:,}. Check its model and time step."
            )
        return failures

    def _progress_bar(self, shown: bool) -> tqdm:
        return tqdm(
            total=self.config.env_steps,
            initial=self.first.saved,
            disable=not shown,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            miniters=1,
            smoothing=0.05,
            bar_format="{percentage:3.0f}%|{bar:20}| {n:,}/{total:,} steps{postfix}, {remaining} left",
        )
