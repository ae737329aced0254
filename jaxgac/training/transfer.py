"""Another run's learned reward, frozen, for a new agent to learn from."""

import dataclasses
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxgac.data.demos import Demonstrations
from jaxgac.data.expert import logged_transitions
from jaxgac.envs import PixelSettings
from jaxgac.errors import InputError
from jaxgac.rewards.guides import make_nearness, make_progress
from jaxgac.rewards.inputs import RewardInputs, make_inputs
from jaxgac.training.config import CONFIG_FILE, DEMOS_FILE, REWARD_FOLDER, Config, RewardSummary
from jaxgac.training.evaluation import play_at_random
from jaxgac.training.run import Run, load
from jaxgac.types import Array, EnvSpec, Transition, absorbed_steps

_RANDOM_EPISODES, _RANDOM_STEPS = 8, 250  # Of the play that progress is measured from.


@dataclasses.dataclass(frozen=True)
class FrozenReward:
    run: Run
    demos: Demonstrations

    @classmethod
    def open(
        cls, source: str | os.PathLike | Run, task: str, spec: EnvSpec, pixels: PixelSettings | None = None
    ) -> "FrozenReward":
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
        if (camera := run.config.settings.pixels) != pixels:
            raise InputError(
                f"The reward of {run.path} reads {camera or 'states'}, but this run has {pixels or 'states'}."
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
        for leaf in jax.tree.leaves(
            (run.reward_parameters, run.model.normalizer, run.config.spec.image and run.model.agent)
        ):
            digest.update(np.asarray(leaf).tobytes())
        return RewardSummary(str(run.path), run.config.method, run.config.task, digest.hexdigest())

    def copy_to(self, folder: Path) -> None:
        """Keeps all that `load` reads of the source, so that the new run does not depend on it."""
        checkpoint, copy = Path("checkpoints", str(self.run.env_steps)), folder / REWARD_FOLDER
        shutil.rmtree(copy, ignore_errors=True)  # Left by a run that was killed as it began.
        shutil.copytree(self.run.path / checkpoint, copy / checkpoint, ignore=shutil.ignore_patterns("loop"))
        for name in (DEMOS_FILE, CONFIG_FILE):
            shutil.copyfile(self.run.path / name, copy / name)

    def payer(self, config: Config) -> Callable[[Transition], Array]:
        """The reward of raw steps in the task's own units, for the new run that has this config.

        Adversarial training leaves a reward flat, or wrong, where its own policy had stopped going. So it
        falls towards its floor by each guide that the settings ask for.
        """
        run, guides = self.run, self._guides(config)
        absorbing, floor = run.absorbing_reward or 0.0, 0.0

        def learned(seen: Transition) -> Array:
            return run.learner.seen_reward(run.model, seen.observation, seen.action, seen.next_observation)

        if guides:  # Only AIRL's and GCL's rewards go below zero.
            floor = min(0.0, float(learned(run.seen_sample).min()))
            if not (self.demos.terminals.any() and run.config.spec.terminates):
                absorbing = min(floor, absorbing)

        def pay(raw: Transition) -> Array:
            steps = self._seen(raw)
            reward = learned(steps)
            for guide in guides:
                reward = floor + (reward - floor) * guide(steps)
            return reward + absorbed_steps(raw, config.settings.agent.discount) * absorbing

        return pay

    def _guides(self, config: Config) -> list[Callable[[Transition], Array]]:
        own, source, guides = config.settings.reward, self.run.config.settings.reward, []
        sight = self.run.learner.agent.sight

        def reader(inputs: RewardInputs) -> Callable[[Transition], Array]:
            _, join = make_inputs(inputs, sight.private if sight else source.hide, self.run.learner.seen_spec)
            return lambda steps: join(steps.observation, steps.action, steps.next_observation)

        shown = self._seen(logged_transitions(self.demos, self.demos.actions))
        if own.progress:
            state, env = reader("state"), config.make_env(_RANDOM_EPISODES)
            played = jax.jit(lambda: play_at_random(env, 0, _RANDOM_STEPS))()
            at_random = self._seen(jax.tree.map(lambda x: np.asarray(x)[played.valid], played.transitions))
            progress = make_progress(np.asarray(state(shown)), np.asarray(state(at_random)))
            guides.append(lambda steps: progress(state(steps)))
        if own.anchors:
            inputs = reader(source.inputs)
            nearness = make_nearness(np.asarray(inputs(shown)), own.anchors)
            guides.append(lambda steps: nearness(inputs(steps)))
        return guides

    def _seen(self, raw: Transition) -> Transition:
        """Raw steps as the source's reward reads them."""
        run, spec = self.run, self.run.config.spec
        reads_actions = run.config.settings.reward_inputs == "state_action"
        action: Any = (
            spec.from_task_units(raw.action)
            if reads_actions
            else np.zeros((len(raw.step), spec.action_size), np.float32)
        )
        return raw._replace(
            observation=run.see(raw.observation),
            action=action,
            next_observation=run.see(raw.next_observation),
        )
