"""The one training loop. Acting, stepping, storing and updating all happen inside `lax.scan`.

An iteration steps every environment once. Its random numbers come from the seed and its own number, so the
way that a run is cut into chunks changes nothing.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgac.data.normalizer import NormalizedSource, Normalizer
from jaxgac.data.replay import Replay, n_step_batch
from jaxgac.envs import Env, EnvState
from jaxgac.parallel import DeviceSource, uniform
from jaxgac.training.methods import Learner, Model
from jaxgac.training.settings import Settings
from jaxgac.types import Array, Batch, Key, Metrics, Transition

CHUNK = 64  # The most iterations in one call of `Loop.run`.


class TrainState(NamedTuple):
    """All that changes during a run, and so all that a checkpoint holds."""

    model: Model
    replay: Replay
    env: EnvState
    key: Array  # Raw key data.
    iteration: Array
    metrics: Metrics  # From the latest updates.


@dataclasses.dataclass(frozen=True)
class Loop:
    """Trains `learner` in `env`. `demos` is None for a method that learns from the task's reward."""

    settings: Settings
    env: Env
    learner: Learner
    axis_name: str | None = None  # Of the devices that share the environments, the replay buffer and batches.

    @property
    def random_iterations(self) -> int:
        return -(-self.settings.loop.random_steps // self.env.num_envs)

    def init(self, key: Key, demos: Replay | None) -> TrainState:
        model_key, env_key, loop_key = jax.random.split(key, 3)
        model, env_state = self.learner.init(model_key), self.env.reset(env_key)
        _, row = jax.eval_shape(self._collect, model, env_state, True, key)
        replay = Replay.empty(row, self.settings.loop.replay_size)
        _, metrics = jax.eval_shape(self._update_agent, model, replay, demos, key)
        metrics |= jax.eval_shape(self._update_reward, model, replay, demos, key)[1]
        return TrainState(
            model=model,
            replay=replay,
            env=env_state,
            key=jax.random.key_data(loop_key),
            iteration=jnp.zeros((), jnp.int32),
            metrics=jax.tree.map(jnp.zeros_like, metrics),
        )

    def restart(self, state: TrainState, env: EnvState) -> TrainState:
        """Goes on with the new episodes in `env`. The stored ones count as cut short."""
        replay, steps = state.replay, state.replay.transitions
        last = (replay.added - 1) % len(steps.step)
        steps = steps._replace(truncated=steps.truncated.at[last].set(~steps.terminated[last]))
        return state._replace(env=env, replay=replay._replace(transitions=steps))

    def run(self, state: TrainState, demos: Replay | None, stop: Array | int) -> TrainState:
        """Goes on for `CHUNK` iterations, or until iteration `stop`. One compiled form serves any `stop`."""

        def body(state: TrainState, _: None) -> tuple[TrainState, None]:
            # Unlike `lax.cond`, a loop of one turn updates the replay buffer in place. The trick suits
            # only a body in which everything changes: XLA hoists the rest out, and runs it without a turn.
            turns = (state.iteration < stop).astype(jnp.int32)
            return jax.lax.fori_loop(0, turns, lambda _, state: self._iterate(state, demos), state), None

        return jax.lax.scan(body, state, length=CHUNK)[0]

    def _iterate(self, state: TrainState, demos: Replay | None) -> TrainState:
        settings, done = self.settings, state.iteration + 1
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.iteration)
        act_key, agent_key, reward_key = jax.random.split(key, 3)
        model = state.model
        env_state, row = self._collect(model, state.env, done <= self.random_iterations, act_key)
        replay = state.replay.add(row)

        if settings.loop.normalize:
            model = model._replace(normalizer=self._normalizer(model.normalizer, replay, demos, row))

        def update_agent(index: Array, carry: tuple[Model, Metrics]) -> tuple[Model, Metrics]:
            model, metrics = self._update_agent(carry[0], replay, demos, jax.random.fold_in(agent_key, index))
            return model, carry[1] | metrics

        def update_reward(carry: tuple[Model, Metrics]) -> tuple[Model, Metrics]:
            model, metrics = self._update_reward(carry[0], replay, demos, reward_key)
            return model, carry[1] | metrics

        learning = done > self.random_iterations
        carry = jax.lax.fori_loop(0, learning * settings.loop.updates, update_agent, (model, state.metrics))
        reward_due = done % settings.iterations(settings.reward.every) == 0
        model, metrics = jax.lax.cond(learning & reward_due, update_reward, lambda carry: carry, carry)
        return TrainState(model, replay, env_state, state.key, done, metrics)

    def _collect(
        self, model: Model, env_state: EnvState, at_random: Array, key: Key
    ) -> tuple[EnvState, Transition]:
        action = self.learner.agent.act(
            model.agent, model.normalizer(env_state.observation), key, self.axis_name
        )
        action = jnp.where(at_random, 2 * uniform(key, action, self.axis_name) - 1, action)
        env_state, row = self.env.step(env_state, self.env.spec.to_task_units(action))
        # Where the reward is learned, the task's own goes no further than this line.
        return env_state, row._replace(action=action, reward=None if self.learner.reward else row.reward)

    def _normalizer(
        self, current: Normalizer, replay: Replay, demos: Replay | None, row: Transition
    ) -> Normalizer:
        """Fits the statistics when the random steps end.

        Demonstrations show where the policy is going, so with them the statistics, and the learned reward's
        inputs, then stay fixed. Without, they follow all that the policy sees.
        """

        def fit() -> Normalizer:
            seen = replay.transitions.observation[: self.random_iterations]
            shown = [] if demos is None else [(1.0, demos.transitions.observation[:, 0])]
            return Normalizer.fit([(3.0, seen.reshape(-1, seen.shape[-1])), *shown], self.axis_name)

        if demos is None:
            rate = jnp.where(replay.added > self.random_iterations, 1 / replay.added, 0)
            current = current.follow(row.observation, rate, self.axis_name)
        return jax.lax.cond(replay.added == self.random_iterations, fit, lambda: current)

    def _sample_batch(self, model: Model, replay: Replay, demos: Replay | None, key: Key) -> Batch:
        settings = self.settings.agent
        replay_key, demo_key = jax.random.split(key)
        from_demos = 0 if demos is None else int(self.settings.loop.demo_share * settings.batch_size)
        source = DeviceSource(NormalizedSource(replay, model.normalizer), self.axis_name)
        window = source.sample(replay_key, settings.batch_size - from_demos, settings.n_step)
        if demos is not None and from_demos:
            shown = DeviceSource(NormalizedSource(demos, model.normalizer), self.axis_name).sample(
                demo_key, from_demos, settings.n_step
            )
            window = jax.tree.map(lambda *parts: jnp.concatenate(parts), window, shown)
        rewards = self.learner.rewards(model, window.transitions, settings.discount)
        return n_step_batch(window, rewards, settings.discount)

    def _update_agent(
        self, model: Model, replay: Replay, demos: Replay | None, key: Key
    ) -> tuple[Model, Metrics]:
        sample_key, update_key, track_key = jax.random.split(key, 3)
        batch = self._sample_batch(model, replay, demos, sample_key)
        agent_state, metrics = self.learner.agent.update(model.agent, batch, update_key, self.axis_name)
        model = model._replace(agent=agent_state)
        if self.learner.reward:
            model, tracked = self._call_reward(self.learner.reward.track, model, replay, demos, track_key)
            metrics |= tracked
        return model, metrics

    def _update_reward(
        self, model: Model, replay: Replay, demos: Replay | None, key: Key
    ) -> tuple[Model, Metrics]:
        if not self.learner.reward:
            return model, {}
        return self._call_reward(self.learner.reward.update, model, replay, demos, key)

    def _call_reward(
        self, function: Callable, model: Model, replay: Replay, demos: Replay | None, key: Key
    ) -> tuple[Model, Metrics]:
        assert demos is not None
        sources = [NormalizedSource(store, model.normalizer) for store in (replay, demos)]
        policy = self.learner.agent.policy(model.agent, self.axis_name)
        reward_state, metrics = function(model.reward, policy, *sources, key, self.axis_name)
        return model._replace(reward=reward_state), metrics
