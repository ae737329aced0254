"""Another run's learned reward, frozen, for a new agent to learn from."""

import dataclasses
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.expert import expert_replay
from jaxgac.errors import InputError
from jaxgac.rewards.anchors import make_nearness
from jaxgac.rewards.inputs import make_inputs
from jaxgac.training.config import CONFIG_FILE, DEMOS_FILE, REWARD_FOLDER, RewardSummary
from jaxgac.training.run import Run, load
from jaxgac.training.settings import Settings
from jaxgac.types import Array, EnvSpec, Transition, absorbed_steps


@dataclasses.dataclass(frozen=True)
class FrozenReward:
    run: Run
    demos: Demonstrations

    @classmethod
    def open(cls, source: str | os.PathLike | Run, task: str, spec: EnvSpec) -> "FrozenReward":
        run = source if isinstance(source, Run) else load(source)
        if run.config.reward_network:
            raise InputError(
                f"The reward of {run.path} is your own Flax module, which a run cannot store. "
                "Wrap the environment with jaxgac.with_reward instead."
            )
        run.reward_learner  # noqa: B018  Refuses a run that has no reward.
        if not (demos := run.demos):
            raise InputError(
                f"{run.path} has lost its {DEMOS_FILE}, which is part of its reward for a new agent."
            )
        own, reads_actions = run.config.spec, run.config.settings.reward_inputs == "state_action"
        if own.observation_layout != spec.observation_layout or (
            reads_actions and own.action_size != spec.action_size
        ):
            raise InputError(
                f"The reward of {run.path} is for observations {dict(own.observation_layout)} and "
                f"{own.action_size} actions, but {task} has {dict(spec.observation_layout)} and "
                f"{spec.action_size}."
            )
        return cls(run, demos)

    def summary(self) -> RewardSummary:
        digest, run = hashlib.sha256(self.demos.sha256().encode()), self.run
        for leaf in jax.tree.leaves((run.reward_parameters, run.model.normalizer)):
            digest.update(np.asarray(leaf).tobytes())
        return RewardSummary(str(run.path), run.config.method, run.config.task, digest.hexdigest())

    def copy_to(self, folder: Path) -> None:
        """Keeps all that `load` reads of the source, so that the new run does not depend on it."""
        checkpoint, copy = Path("checkpoints", str(self.run.env_steps)), folder / REWARD_FOLDER
        shutil.rmtree(copy, ignore_errors=True)  # Left by a run that was killed as it began.
        shutil.copytree(self.run.path / checkpoint, copy / checkpoint, ignore=shutil.ignore_patterns("loop"))
        for name in (DEMOS_FILE, CONFIG_FILE):
            shutil.copyfile(self.run.path / name, copy / name)

    def payer(self, settings: Settings) -> Callable[[Transition], Array]:
        """The reward of raw steps in the task's own units, for a new run with these settings.

        Adversarial training leaves a reward flat, or wrong, where its own policy had stopped going. So with
        anchors it falls towards its floor away from the demonstrations.
        """
        run, count = self.run, settings.reward.anchors
        spec, source = run.config.spec, run.config.settings.reward
        absorbing = run.absorbing_reward or 0.0

        def learned(steps: Transition) -> Array:
            action = steps.action if source.inputs == "state_action" else None
            return run.reward(steps.observation, action, steps.next_observation)

        def inputs(steps: Transition) -> Array:
            """For actions in [-1, 1]."""
            steps = run.model.normalizer.transition(steps)
            return join(steps.observation, steps.action, steps.next_observation)

        if count:
            _, join = make_inputs(source.inputs, source.hide, spec)
            shown = jax.tree.map(lambda x: x[:, 0], expert_replay(self.demos, spec).transitions)
            nearness = make_nearness(np.asarray(inputs(shown)), count)
            seen = run.sample._replace(action=spec.to_task_units(run.sample.action))
            floor = min(0.0, float(learned(seen).min()))  # Only AIRL's and GCL's rewards go below zero.
            absorbing = absorbing if shown.terminated.any() else min(floor, absorbing)

        def pay(steps: Transition) -> Array:
            reward = learned(steps)
            if count:
                near = nearness(inputs(steps._replace(action=spec.from_task_units(steps.action))))
                reward = floor + (reward - floor) * near
            return reward + absorbed_steps(steps, settings.agent.discount) * absorbing

        return pay
