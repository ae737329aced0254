"""Soft actor-critic (Haarnoja et al. 2018) as pure functions."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from jaxgac.agents import tanh_gaussian
from jaxgac.agents.critics import make_critic, q_values
from jaxgac.networks import Precision, make_mlp, make_residual
from jaxgac.parallel import mean_gradient
from jaxgac.types import (
    Agent,
    Array,
    Batch,
    BatchSize,
    Count,
    Depth,
    EnvSpec,
    Key,
    Limits,
    Metrics,
    Policy,
    Positive,
    PyTree,
    Rate,
    Share,
    Width,
)

_REDUCTIONS: dict[str, Callable[[Array, int], Array]] = {"min": jnp.min, "mean": jnp.mean}


@dataclasses.dataclass(frozen=True)
class SACSettings:
    actor_width: Width
    critic_width: Width
    depth: Depth
    critics: Annotated[int, Limits(ge=1, le=16)]
    layer_norm: bool
    critic_target: Literal["min", "mean"]
    actor_target: Literal["min", "mean"]
    batch_size: BatchSize
    n_step: Count
    discount: Share
    learning_rate: Rate
    target_rate: Rate
    average_rate: Rate
    actor_every: Count
    target_every: Count
    initial_temperature: Positive
    entropy_per_action: Annotated[float, Limits(ge=-100, lt=math.log(2))]
    precision: Precision = "float32"
    residual: bool = False


class SACState(NamedTuple):
    actor: PyTree
    average_actor: PyTree  # A moving average of the actor's weights, which acts when there is no noise.
    critics: list[PyTree]
    targets: list[PyTree]
    log_temperature: Array
    actor_optimizer: optax.OptState  # Of the actor and the temperature.
    critic_optimizer: optax.OptState
    updates: Array


def soft_target(batch: Batch, next_q: Array, next_log_prob: Array, temperature: Array) -> Array:
    """Returns `reward + discount * (Q(s', a') - temperature * log pi(a'|s'))`. All arrays are [B]."""
    chex.assert_equal_shape([batch.reward, batch.discount, next_q, next_log_prob])
    return batch.reward + batch.discount * (next_q - temperature * next_log_prob)


def make_sac(settings: SACSettings, spec: EnvSpec) -> Agent:
    """Builds SAC for a task's observation and action sizes."""
    actor = make_mlp(spec.observation_size, [settings.actor_width] * settings.depth, 2 * spec.action_size)
    widths = [settings.critic_width] * settings.depth
    critic = make_critic(spec, widths, normalize=settings.layer_norm, precision=settings.precision)
    if settings.residual:
        critic = make_residual(
            spec.observation_size + spec.action_size, settings.critic_width, settings.depth, 1
        )
    optimizer = optax.adam(settings.learning_rate)
    target_entropy = settings.entropy_per_action * spec.action_size

    def init(key: Key) -> SACState:
        actor_key, *critic_keys = jax.random.split(key, 1 + settings.critics)
        actor_params, critics = actor.init(actor_key), [critic.init(k) for k in critic_keys]
        log_temperature = jnp.asarray(math.log(settings.initial_temperature), jnp.float32)
        return SACState(
            actor=actor_params,
            average_actor=jax.tree.map(jnp.copy, actor_params),
            critics=critics,
            targets=jax.tree.map(jnp.copy, critics),
            log_temperature=log_temperature,
            actor_optimizer=optimizer.init((actor_params, log_temperature)),
            critic_optimizer=optimizer.init(critics),
            updates=jnp.zeros((), jnp.int32),
        )

    def act(
        state: SACState, observation: Array, key: Key | None = None, axis_name: str | None = None
    ) -> Array:
        if key is None:
            return tanh_gaussian.mode(actor.apply(state.average_actor, observation))
        return tanh_gaussian.sample(actor.apply(state.actor, observation), key, axis_name)[0]

    def update_critics(
        state: SACState, batch: Batch, key: Key, axis_name: str | None
    ) -> tuple[SACState, Metrics]:
        temperature = jnp.exp(state.log_temperature)
        next_action, log_prob = tanh_gaussian.sample(
            actor.apply(state.actor, batch.next_observation), key, axis_name
        )
        next_q = q_values(critic, state.targets, batch.next_observation, next_action)
        target = soft_target(batch, _REDUCTIONS[settings.critic_target](next_q, 0), log_prob, temperature)

        def loss(critics: list[PyTree]) -> tuple[Array, Metrics]:
            q = q_values(critic, critics, batch.observation, batch.action)
            error = jnp.square(q - target).mean(-1).sum()
            return error, {"critic/loss": error, "critic/q": q.mean(), "actor/entropy": -log_prob.mean()}

        grads, metrics = mean_gradient(loss, state.critics, axis_name)
        updates, optimizer_state = optimizer.update(grads, state.critic_optimizer)
        critics: PyTree = optax.apply_updates(state.critics, updates)
        state = state._replace(critics=critics, critic_optimizer=optimizer_state)
        return state, metrics | {"actor/temperature": temperature}

    def update_actor(state: SACState, observation: Array, key: Key, axis_name: str | None) -> SACState:
        def loss(params: tuple[PyTree, Array]) -> tuple[Array, None]:
            action, log_prob = tanh_gaussian.sample(actor.apply(params[0], observation), key, axis_name)
            q = _REDUCTIONS[settings.actor_target](q_values(critic, state.critics, observation, action), 0)
            temperature = jnp.exp(params[1])
            actor_loss = jnp.mean(jax.lax.stop_gradient(temperature) * log_prob - q)
            return actor_loss + temperature * jax.lax.stop_gradient(-log_prob.mean() - target_entropy), None

        params: PyTree = (state.actor, state.log_temperature)
        grads, _ = mean_gradient(loss, params, axis_name)
        updates, optimizer_state = optimizer.update(grads, state.actor_optimizer)
        params = optax.apply_updates(params, updates)
        average = optax.incremental_update(params[0], state.average_actor, settings.average_rate)
        return state._replace(
            actor=params[0], average_actor=average, log_temperature=params[1], actor_optimizer=optimizer_state
        )

    def update(
        state: SACState, batch: Batch, key: Key, axis_name: str | None = None
    ) -> tuple[SACState, Metrics]:
        critic_key, actor_key = jax.random.split(key)
        state, metrics = update_critics(state, batch, critic_key, axis_name)
        state = jax.lax.cond(
            state.updates % settings.actor_every == 0,
            lambda state: update_actor(state, batch.observation, actor_key, axis_name),
            lambda state: state,
            state,
        )
        rate = jnp.where(state.updates % settings.target_every == 0, settings.target_rate, 0.0)
        targets: PyTree = optax.incremental_update(state.critics, state.targets, rate)
        return state._replace(targets=targets, updates=state.updates + 1), metrics

    def policy(state: SACState, axis_name: str | None = None) -> Policy:
        def features(observation: Array, action: Array) -> Array:
            hidden = critic.apply(state.critics[0], jnp.concatenate([observation, action], -1), features=True)
            return jnp.concatenate([hidden, jnp.ones_like(hidden[..., :1])], -1)

        return Policy(
            sample=lambda observation, key: act(state, observation, key, axis_name),
            features=features,
            discount=settings.discount,
            temperature=jnp.exp(state.log_temperature),
            representatives=lambda x: tanh_gaussian.representatives(actor.apply(state.actor, x)),
            log_density=lambda x, action: tanh_gaussian.log_density(actor.apply(state.actor, x), action),
        )

    return Agent(init, act, update, policy)
