"""Another run's learned reward, frozen, for a new agent to learn from."""

import dataclasses
import hashlib
import os
import shutil
from pathlib import Path

import jax
import numpy as np

from jaxgac.errors import InputError
from jaxgac.training.config import CONFIG_FILE, REWARD_FOLDER, RewardSummary
from jaxgac.training.run import Run, load
from jaxgac.types import Array, EnvSpec, Transition, absorbed_steps


@dataclasses.dataclass(frozen=True)
class FrozenReward:
    run: Run

    @classmethod
    def open(cls, source: str | os.PathLike | Run, task: str, spec: EnvSpec) -> "FrozenReward":
        run = source if isinstance(source, Run) else load(source)
        if run.config.reward_network:
            raise InputError(
                f"The reward of {run.path} is your own Flax module, which a run cannot store. "
                "Wrap the environment with jaxgac.with_reward instead."
            )
        run.reward_learner  # noqa: B018  Refuses a run that has no reward.
        own, reads_actions = run.config.spec, run.config.settings.reward_inputs == "state_action"
        if own.observation_layout != spec.observation_layout or (
            reads_actions and own.action_size != spec.action_size
        ):
            raise InputError(
                f"The reward of {run.path} is for observations {dict(own.observation_layout)} and "
                f"{own.action_size} actions, but {task} has {dict(spec.observation_layout)} and "
                f"{spec.action_size}."
            )
        return cls(run)

    def summary(self) -> RewardSummary:
        digest, run = hashlib.sha256(), self.run
        for leaf in jax.tree.leaves((run.reward_parameters, run.model.normalizer)):
            digest.update(np.asarray(leaf).tobytes())
        return RewardSummary(str(run.path), run.config.method, run.config.task, digest.hexdigest())

    def copy_to(self, folder: Path) -> None:
        """Keeps all that `load` reads of the source, so that the new run does not depend on it."""
        checkpoint, copy = Path("checkpoints", str(self.run.env_steps)), folder / REWARD_FOLDER
        shutil.rmtree(copy, ignore_errors=True)  # Left by a run that was killed as it began.
        shutil.copytree(self.run.path / checkpoint, copy / checkpoint, ignore=shutil.ignore_patterns("loop"))
        shutil.copyfile(self.run.path / CONFIG_FILE, copy / CONFIG_FILE)

    def pay(self, steps: Transition, discount: float) -> Array:
        """For raw steps in the task's own units. A terminal also pays for the absorbing state after it."""
        reads_actions = self.run.config.settings.reward_inputs == "state_action"
        reward = self.run.reward(
            steps.observation, steps.action if reads_actions else None, steps.next_observation
        )
        return reward + absorbed_steps(steps, discount) * self._absorbing

    @property
    def _absorbing(self) -> float:
        with jax.ensure_compile_time_eval():
            return self.run.absorbing_reward or 0.0
