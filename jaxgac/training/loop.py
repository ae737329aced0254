"""The one training loop. Acting, stepping, storing and updating all happen inside `lax.scan`.

An iteration steps every environment once. Its random numbers come from the seed and its own number, so the
way that a run is cut into chunks changes nothing.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgac.data.normalizer import Normalizer
from jaxgac.data.replay import Replay
from jaxgac.envs import Env, EnvState
from jaxgac.envs.vector import without_reward
from jaxgac.parallel import uniform
from jaxgac.training.methods import Learner, Model
from jaxgac.training.sampling import Sampler
from jaxgac.training.settings import Settings
from jaxgac.types import Array, Experience, Key, Metrics, PyTree, Transition

CHUNK = 64  # The most iterations in one call of `Loop.run`.
Update = Callable[[Model, Replay, Replay | None, Key], tuple[Model, Metrics]]


class TrainState(NamedTuple):
    """All that changes during a run, and so all that a checkpoint holds."""

    model: Model
    replay: Replay
    env: EnvState
    key: Array  # Raw key data.
    iteration: Array
    metrics: Metrics  # From the latest updates.
    failures: Array  # For each environment, the episodes in which the simulator blew up.


@dataclasses.dataclass(frozen=True)
class Loop:
    """Trains `learner` in `env`. `demos` is None for a method that learns from the task's reward."""

    settings: Settings
    env: Env
    learner: Learner
    axis_name: str | None = None  # Of the devices that share the environments, the replay buffer and batches.
    pay: Callable[[Transition], Array] | None = None  # A frozen reward, of raw steps.

    @property
    def random_iterations(self) -> int:
        return -(-self.settings.loop.random_steps // self.settings.stride)

    @functools.cached_property
    def _step(self) -> Callable[[EnvState, Array], tuple[EnvState, Transition]]:
        """In imitation and transfer, the task's own reward goes no further than this."""
        return (without_reward(self.env) if self.learner.imitates or self.pay else self.env).step

    def init(self, key: Key, demos: Replay | None) -> TrainState:
        model_key, env_key, loop_key = jax.random.split(key, 3)
        model, env_state = self.learner.init(model_key), self.env.reset(env_key)
        _, row = jax.eval_shape(self._collect, model, env_state, True, key)
        replay = Replay.empty(row, self.settings.loop.replay_size, self.env.spec.episode_length)
        metrics: Metrics = {}
        for update in (self._study, self._update_agent, self._update_reward):
            metrics |= jax.eval_shape(update, model, replay, demos, key)[1]
        return TrainState(
            model=model,
            replay=replay,
            env=env_state,
            key=jax.random.key_data(loop_key),
            iteration=jnp.zeros((), jnp.int32),
            metrics=jax.tree.map(jnp.zeros_like, metrics),
            failures=jnp.zeros(self.env.num_envs, jnp.int32),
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
        settings, agent, done = self.settings, self.learner.agent, state.iteration + 1
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.iteration)
        act_key, agent_key, reward_key, study_key = jax.random.split(key, 4)
        model, env_state, replay, failures, row = state.model, state.env, state.replay, state.failures, None
        if agent.interacts:
            env_state, row = self._collect(model, env_state, done <= self.random_iterations, act_key)
            assert row.failed is not None
            replay, failures = replay.add(row), failures + row.failed
        if settings.loop.normalize:
            model = model._replace(normalizer=self._normalizer(model.normalizer, replay, demos, row, done))

        def repeat(
            update: Update, key: Key, times: Array, carry: tuple[Model, Metrics]
        ) -> tuple[Model, Metrics]:
            def once(index: Array, carry: tuple[Model, Metrics]) -> tuple[Model, Metrics]:
                model, metrics = update(carry[0], replay, demos, jax.random.fold_in(key, index))
                return model, carry[1] | metrics

            return jax.lax.fori_loop(0, times, once, carry)

        def due(every: int, after: int = 1) -> Array:
            return (done % settings.iterations(every) == 0) & (done >= self.random_iterations + after)

        carry = model, state.metrics
        if study := agent.study:
            times = jnp.where(
                done == self.random_iterations, study.first_updates, due(study.every) * study.updates
            )
            carry = repeat(self._study, study_key, times, carry)
        # An on-policy agent must not take random steps for its own, so a round waits for a whole interval.
        round_due = due(settings.loop.every, settings.iterations(settings.loop.every))
        model, metrics = repeat(self._update_agent, agent_key, round_due * settings.loop.updates, carry)

        def update_reward(reward: PyTree, metrics: Metrics) -> tuple[PyTree, Metrics]:
            updated, news = self._update_reward(model._replace(reward=reward), replay, demos, reward_key)
            return updated.reward, metrics | news

        if self.learner.reward:
            reward, metrics = jax.lax.cond(
                due(settings.reward.every), update_reward, lambda *same: same, model.reward, metrics
            )
            model = model._replace(reward=reward)
        return TrainState(model, replay, env_state, state.key, done, metrics, failures)

    def _collect(
        self, model: Model, env_state: EnvState, at_random: Array, key: Key
    ) -> tuple[EnvState, Transition]:
        action = self.learner.agent.act(
            model.agent, self.learner.agent_input(model, env_state.observation), key, self.axis_name
        )
        action = jnp.where(at_random, 2 * uniform(key, action, self.axis_name) - 1, action)
        # A Gaussian policy needs its draw as it was, so that is stored, and only the task gets it clipped.
        env_state, row = self._step(env_state, self.env.spec.to_task_units(jnp.clip(action, -1, 1)))
        return env_state, row._replace(action=action, reward=self.pay(row) if self.pay else row.reward)

    def _normalizer(
        self, current: Normalizer, replay: Replay, demos: Replay | None, row: Transition | None, done: Array
    ) -> Normalizer:
        """Fits the statistics when the random steps end.

        Demonstrations show where the policy is going, so with them the statistics, and the learned reward's
        inputs, then stay fixed. Without, they follow all that the policy sees.
        """

        def fit() -> Normalizer:
            seen = jax.lax.collapse(replay.transitions.observation[: self.random_iterations], 0, 2)
            shown = [] if demos is None else [(1.0, demos.transitions.observation[:, 0])]
            return Normalizer.fit(shown if row is None else [(3.0, seen), *shown], self.axis_name)

        if demos is None and row is not None:
            rate = jnp.where(done > self.random_iterations, 1 / done, 0)
            stored = replay.latest(1).observation[0]  # Which, unlike the row, holds no step that failed.
            current = current.follow(stored, rate, self.axis_name)
        return jax.lax.cond(done == self.random_iterations, fit, lambda: current)

    def _sampler(self, model: Model, replay: Replay, demos: Replay | None) -> Sampler:
        return Sampler(self.settings, self.learner, model, replay, demos, self.axis_name)

    def _study(self, model: Model, replay: Replay, demos: Replay | None, key: Key) -> tuple[Model, Metrics]:
        if not (study := self.learner.agent.study):
            return model, {}
        source = self._sampler(model, replay, demos).source(replay)
        agent_state, metrics = study.step(model.agent, source, key, self.axis_name)
        return model._replace(agent=agent_state), metrics

    def _update_agent(
        self, model: Model, replay: Replay, demos: Replay | None, key: Key
    ) -> tuple[Model, Metrics]:
        agent, reward, sampler = self.learner.agent, self.learner.reward, self._sampler(model, replay, demos)
        sample_key, update_key, track_key = jax.random.split(key, 3)
        update = agent.learn or agent.update
        data = Experience(sampler.source(demos), sampler.batch, sampler.latest)
        assert update
        if agent.sight:
            batch, pay = sampler.image_batch(sample_key)
            agent_state, metrics = update(model.agent, batch, update_key, self.axis_name, pay)
        else:
            given = data if agent.learn else sampler.batch(sample_key)
            agent_state, metrics = update(model.agent, given, update_key, self.axis_name)
        model = model._replace(agent=agent_state)
        if reward and reward.track:
            model, tracked = self._call_reward(reward.track, model, replay, demos, track_key)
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
        sources = map(self._sampler(model, replay, demos).seen, (replay, demos))
        policy = (view := self.learner.agent.policy) and view(model.agent, self.axis_name)
        reward_state, metrics = function(model.reward, policy, *sources, key, self.axis_name)
        return model._replace(reward=reward_state), metrics
