"""A trained run: its policy, its reward and its Bellman score, as functions of raw observations."""

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxgac.data.demos import Demonstrations
from jaxgac.data.loading import DemoSource, load_demos
from jaxgac.data.replay import Replay
from jaxgac.envs import Env
from jaxgac.envs.registry import name_again, runs_own_code
from jaxgac.errors import InputError, check_range
from jaxgac.files import read_json
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.config import HELD_OUT_FILE, MAX_EPISODES, MAX_SEED, Config, read_config, read_demos
from jaxgac.training.demonstrations import fit
from jaxgac.training.devices import share_gpu_memory
from jaxgac.training.evaluation import Evaluation, make_evaluator, record
from jaxgac.training.methods import Learner, Model, describe_network, make_learner
from jaxgac.training.metrics import Row, read_metrics
from jaxgac.types import Array, EnvSpec, Policy, PyTree, RewardLearner, Transition, map_rows

RESULT_FILE = "result.json"
_SAMPLE_SIZE = 4096
_BLOCK = 2048  # Rows of a query that go through a network at once.
_IMAGE_BLOCK = 64


def score_sample(learner: Learner, model: Model, replay: Replay) -> Transition:
    """The transitions that a checkpoint keeps apart, so that scores do not need the replay buffer."""
    steps = replay.sample(jax.random.key(0), _SAMPLE_SIZE).at(0)._replace(reward=None)
    if not replay.frames:
        return steps
    return jax.lax.map(
        lambda step: learner.see_steps(model, replay.with_images(step)), steps, batch_size=_IMAGE_BLOCK
    )


def _sample_shapes(spec: EnvSpec) -> Transition:
    def rows(dtype: type, *shape: int) -> Any:
        return jax.ShapeDtypeStruct((_SAMPLE_SIZE, *shape), dtype)

    observation, action = rows(np.float32, spec.observation_size), rows(np.float32, spec.action_size)
    return Transition(observation, action, None, observation, rows(bool), rows(bool), rows(np.int32))


def read_result(folder: Path) -> dict[str, Any] | None:
    path = folder / RESULT_FILE
    return read_json(path) if path.is_file() else None


def load(folder: str | os.PathLike, *, task: str | None = None, reward_network: Any = None) -> "Run":
    """Opens the newest checkpoint of a run, without reading its replay buffer or importing any of its code.

    Args:
        folder: the run's.
        task: where to play episodes. By default the run's own task, unless that is a `MODULE:FACTORY`.
        reward_network: the Flax module that `train` was given, if any. Without it, only the policy loads.
    """
    share_gpu_memory()
    path = Path(folder).expanduser()
    return Run(path, read_config(path), task, reward_network)


class Run:
    """What a run has learned.

    `policy`, `reward` and `score` take raw observations and actions in the task's own units, with any leading
    batch axes. They work under `jit`, `vmap` and `grad`.

    Attributes:
        path: the run's folder.
        config: its task, method, settings and so on.
        env_steps: the environment steps behind this checkpoint.
        result: the figures that `jaxgac train --json` prints, or None while the run is unfinished.
        model: the agent's state, the reward learner's state and the observation statistics.
        learner: the method's pure functions, which `model` is the state of.
        sample: a few thousand raw transitions from the replay buffer. Of images, it holds what `see` gives.
    """

    def __init__(self, path: Path, config: Config, task: str | None, reward_network: Any) -> None:
        checkpoints = Checkpoints(path)
        env_steps = checkpoints.latest(without="loop")
        if env_steps is None:
            raise InputError(f"The run in {path} has no checkpoint yet.")
        self.path, self.config, self.env_steps = path, config, env_steps
        result = read_result(path) or {}
        self.result = result | {"run": str(path)} if result.get("env_steps") == env_steps else None
        # Rounding is for the speed of training. A user's queries get every digit.
        agent = config.settings.agent
        exact = dataclasses.replace(agent, precision="float32") if hasattr(agent, "precision") else agent
        settings, self._task = dataclasses.replace(config.settings, agent=exact), task
        if (network := describe_network(reward_network)) not in (None, config.reward_network):
            raise InputError(
                f"The run in {path} has the reward network {config.reward_network}, not {network}."
            )
        self.learner = make_learner(config.method, settings, config.spec, reward_network)
        if network != config.reward_network:
            self.learner = dataclasses.replace(self.learner, reward=None)
        like = jax.eval_shape(self.learner.init, jax.random.key(0))
        self.model: Model = jax.device_put(checkpoints.restore(env_steps, "model", like))
        self.sample = checkpoints.restore(env_steps, "sample", _sample_shapes(self.learner.seen_spec))
        # As constants, the weights cost nothing to pass.
        self._act, self._see = (
            self._of_rows(functools.partial(x, self.model)) for x in (self.learner.act, self.learner.see)
        )
        self._reward = self._of_rows(functools.partial(self.learner.raw_reward, self.model))

    def __repr__(self) -> str:
        return (
            f"Run({str(self.path)!r}: {self.config.method} on {self.config.task}, {self.env_steps:,} steps)"
        )

    @property
    def metrics(self) -> list[Row]:
        """The rows of `metrics.jsonl`."""
        return read_metrics(self.path)

    def policy(self, observation: ArrayLike) -> Array:
        """The action, without noise."""
        return self._act(self._observation(observation))

    def see(self, observation: ArrayLike) -> Array:
        """What the reward reads of an observation: the standardised state, or the encoding of images."""
        return self._see(self._observation(observation))

    @property
    def seen_sample(self) -> Transition:
        return self.sample if self.config.spec.image else self.model.normalizer.transition(self.sample)

    def reward(
        self,
        observation: ArrayLike,
        action: ArrayLike | None = None,
        next_observation: ArrayLike | None = None,
    ) -> Array:
        """The learned reward. GAC's lies in (0, 1).

        A `state_next` reward needs `next_observation`. A `state` reward is that of `next_observation` when it
        is given, as in training, and otherwise that of `observation`. Neither reads `action`.
        """
        _, inputs = self.reward_learner, self.config.settings.reward.inputs
        if inputs == "state_action" and action is None:
            raise InputError("This reward reads the action too: call reward(observation, action).")
        if inputs == "state_next" and next_observation is None:
            raise InputError(
                "This reward reads two states: call reward(observation, action, next_observation)."
            )
        return self._reward(
            self._observation(observation),
            np.zeros(self.config.spec.action_size, np.float32) if action is None else self._action(action),
            self._observation(observation if next_observation is None else next_observation),
        )

    def score(self, observation: ArrayLike, action: ArrayLike) -> PyTree:
        """The Bellman score `d log pi(action | observation) / d theta`.

        It is shaped like `reward_parameters`, with the batch axes in front of each leaf.
        """
        return self._score(self._observation(observation), self._action(action))

    @property
    def reward_parameters(self) -> PyTree:
        """The weights of the network behind `reward`."""
        return self.reward_learner.parameters(self.model.reward)

    @property
    def absorbing_reward(self) -> float | None:
        """The learned reward of each step after a true terminal, if the task has any."""
        absorbing = self.learner.reward and self.learner.reward.absorbing
        return float(absorbing(self.reward_parameters)) if absorbing else None

    @property
    def demos(self) -> Demonstrations | None:
        """What the run learned from."""
        return read_demos(self.path)

    def evaluate(
        self,
        episodes: int = 10,
        *,
        task: str | None = None,
        backend: str = "auto",
        seed: int | None = None,
        demos: DemoSource | None = None,
    ) -> Evaluation:
        """Plays episodes without noise, by default from the start states that training was evaluated on.

        `demos` are held-out demonstrations, for the learned reward to rank against random episodes.
        """
        env, own, held_out = self.env(episodes, task, backend), None, None
        if demos is not None or not env.simulator.has_reward:
            held_out = read_demos(self.path, HELD_OUT_FILE) if demos is None else load_demos(demos)
            held_out = held_out and fit(held_out, env.task, env.simulator, self.config.settings.pixels)
            own = self.demos or held_out
            if held_out and held_out.actions is None and self.config.settings.reward_inputs == "state_action":
                raise InputError(f"{held_out.source} has no actions, which this run's reward reads.")
        return make_evaluator(env, self.learner, own, held_out)(self.model, self.start_seed(seed))

    def record(
        self, episodes: int, *, task: str | None = None, backend: str = "auto", seed: int | None = None
    ) -> Demonstrations:
        """Plays the same episodes as `evaluate`, and returns them as demonstrations."""
        policy = functools.partial(self.learner.act, self.model)
        demos = record(self.env(episodes, task, backend), policy, self.start_seed(seed))
        if not (pixels := self.config.settings.pixels):
            return demos
        return dataclasses.replace(demos, renderer=pixels.renderer, action_repeat=str(pixels.action_repeat))

    @property
    def reward_learner(self) -> RewardLearner:
        if self.learner.reward is None and self.config.reward_network:
            raise InputError(
                f"Give load this run's reward_network again: it was {self.config.reward_network}."
            )
        if self.learner.reward is None:
            raise InputError(f"{self.config.method} learns no reward, so this run has no reward or score.")
        return self.learner.reward

    @property
    def scored_policy(self) -> Policy:
        """The noisy policy whose Bellman score `score` is, on standardised observations."""
        if not (self.reward_learner.scorer and self.learner.agent.policy):
            raise InputError(f"{self.config.method} learns no Bellman scores. Train with --method=gac.")
        return self.learner.agent.policy(self.model.agent)

    @functools.cached_property
    def _score(self) -> Callable[[Array, Array], PyTree]:
        model, spec = self.model, self.config.spec
        with jax.ensure_compile_time_eval():  # The first call may come from inside a caller's trace.
            policy, scorer = self.scored_policy, self.reward_learner.scorer
            assert scorer
            score_row = scorer(model.reward, policy, self.seen_sample)

        return self._of_rows(
            lambda x, action: score_row(self.learner.see(model, x), spec.from_task_units(action)), 256
        )

    def _of_rows(self, function: Callable[..., PyTree], block: int = _BLOCK) -> Callable[..., PyTree]:
        """Extends `function(observation[, action[, next_observation]])` to leading axes. Images come flat."""
        if not (image := self.config.spec.image):
            return jax.jit(map_rows(function, block))

        def of_row(*rows: Array) -> PyTree:
            return function(*(x if index % 2 else x.reshape(image) for index, x in enumerate(rows)))

        return jax.jit(map_rows(of_row, _IMAGE_BLOCK, dtype=None))

    def _observation(self, values: ArrayLike) -> Array:
        spec = self.config.spec
        if not spec.image:
            return _rows("observation", values, spec.observation_size)
        images = values if isinstance(values, jax.Array) else np.asarray(values)
        # Floats are taken, for `grad`. Whether they run to 1 or to 255 cannot be told under `jit`.
        scaled = bool(
            not isinstance(images, jax.core.Tracer)
            and images.dtype.kind == "f"
            and images.max(initial=0) <= 1
        )
        if images.shape[-3:] != spec.image or scaled:
            raise InputError(
                f"The observation is {images.dtype} of shape {images.shape}, but this run reads images of "
                f"shape {spec.image}, from 0 to 255.{' None of these values is above 1.' * scaled}"
            )
        return images.reshape(*images.shape[:-3], spec.observation_size)  # type: ignore[return-value]

    def _action(self, values: ArrayLike) -> Array:
        return _rows("action", values, self.config.spec.action_size)

    def start_seed(self, seed: int | None) -> int:
        seed = self.config.seed if seed is None else seed
        check_range("seed", seed, 0, MAX_SEED)
        return seed

    def env(self, episodes: int, task: str | None = None, backend: str = "auto") -> Env:
        """One environment for each episode, of the run's task or of another that the policy fits."""
        check_range("episodes", episodes, 1, MAX_EPISODES)
        if not (task := task or self._task) and runs_own_code(self.config.task):
            raise InputError(name_again(self.config.task))
        env, own = self.config.make_env(episodes, backend, task), self.config.spec
        if (env.spec.observation_layout, env.spec.action_size) != (own.observation_layout, own.action_size):
            raise InputError(
                f"The policy maps {dict(own.observation_layout)} to {own.action_size} actions, but "
                f"{env.task} has observations {dict(env.spec.observation_layout)} and {env.spec.action_size}."
            )
        return env


def _rows(name: str, values: Any, size: int) -> Array:
    array = values if isinstance(values, jax.Array) else np.asarray(values)
    if array.shape[-1:] != (size,):
        raise InputError(f"The {name} has shape {array.shape}, but its last axis must have {size} entries.")
    return array if array.dtype == np.float32 else array.astype(np.float32)  # type: ignore[return-value]
