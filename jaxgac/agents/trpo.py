"""Trust region policy optimisation (Schulman et al. 2015), the agent of GAIL and GAIfO."""

import dataclasses
import math
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from jaxgac.networks import make_mlp
from jaxgac.parallel import device_count, device_mean, mean_gradient, normal
from jaxgac.types import (
    Agent,
    Array,
    BatchSize,
    Count,
    EnvSpec,
    Experience,
    Key,
    Limits,
    Metrics,
    Positive,
    PyTree,
    Rate,
    Share,
    Transition,
    Weight,
    Widths,
)

_FISHER_STRIDE = 5  # Products with the Fisher matrix use every fifth sample.
_STEP_SIZES = 10
_KL_SLACK = 1.5


@dataclasses.dataclass(frozen=True)
class TRPOSettings:
    widths: Widths
    discount: Share
    gae_lambda: Annotated[float, Limits(ge=0, le=1)]
    max_kl: Positive
    cg_steps: Count
    damping: Positive
    entropy_bonus: Weight
    initial_noise: Positive
    value_epochs: Count
    batch_size: BatchSize
    learning_rate: Rate


class TRPOState(NamedTuple):
    policy: PyTree
    value: PyTree
    value_optimizer: optax.OptState


def advantages(steps: Transition, values: Array, next_values: Array, discount: float, decay: float) -> Array:
    """Generalised advantages over [time, ...]. Every end cuts them, and a time limit keeps its value."""
    assert steps.reward is not None
    errors = steps.reward + jnp.where(steps.terminated, 0, discount * next_values) - values
    carried = jnp.where(steps.terminated | steps.truncated, 0, discount * decay)

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        return (step[0] + step[1] * later,) * 2

    return jax.lax.scan(back, jnp.zeros_like(errors[0]), (errors, carried), reverse=True)[1]


def make_trpo(settings: TRPOSettings, spec: EnvSpec) -> Agent:
    """The policy is Gaussian, with a scale that is the same in every state. Its draws are not clipped."""
    mean, value = (
        make_mlp(
            spec.observation_size,
            settings.widths,
            size,
            activation="tanh",
            gain=math.sqrt(2),
            output_gain=gain,
        )
        for size, gain in ((spec.action_size, 0.01), (1, 1.0))
    )
    optimizer = optax.adam(settings.learning_rate)

    def init(key: Key) -> TRPOState:
        mean_key, value_key = jax.random.split(key)
        log_std = jnp.full(spec.action_size, jnp.log(settings.initial_noise), jnp.float32)
        params = value.init(value_key)
        return TRPOState({"mean": mean.init(mean_key), "log_std": log_std}, params, optimizer.init(params))

    def gaussian(policy: PyTree, observation: Array) -> tuple[Array, Array]:
        return mean.apply(policy["mean"], observation), policy["log_std"]

    def act(
        state: TRPOState, observation: Array, key: Key | None = None, axis_name: str | None = None
    ) -> Array:
        centre, log_std = gaussian(state.policy, observation)
        if key is None:
            return jnp.clip(centre, -1, 1)
        return centre + jnp.exp(log_std) * normal(key, centre, axis_name)

    def improve(
        policy: PyTree, observation: Array, action: Array, advantage: Array, axis_name: str | None
    ) -> tuple[PyTree, Metrics]:
        start, unravel = ravel_pytree(policy)
        old = gaussian(policy, observation)

        def gain_and_kl(flat: Array) -> tuple[Array, Array]:
            new = gaussian(unravel(flat), observation)
            ratio = jnp.exp(_log_density(action, *new) - _log_density(action, *old))
            return (ratio * advantage).mean() + settings.entropy_bonus * new[1].sum(), _kl(old, new)

        few = observation[::_FISHER_STRIDE]
        _, curvature = jax.linearize(
            jax.grad(lambda flat: _kl(gaussian(policy, few), gaussian(unravel(flat), few))), start
        )

        def fisher(vector: Array) -> Array:
            return device_mean(curvature(vector), axis_name) + settings.damping * vector

        uphill, before = mean_gradient(lambda flat: (gain_and_kl(flat)[0],) * 2, start, axis_name)
        direction, _ = jax.scipy.sparse.linalg.cg(fisher, uphill, maxiter=settings.cg_steps)
        full = direction * jnp.sqrt(2 * settings.max_kl / (direction @ fisher(direction)))

        def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            gain, kl = device_mean(gain_and_kl(start + full / 2 ** (carry[0] + 1)), axis_name)
            return (
                carry[0] + 1,
                (gain >= before) & (kl <= _KL_SLACK * settings.max_kl) & jnp.isfinite(gain),
                kl,
            )

        halvings, accepted, kl = jax.lax.while_loop(
            lambda carry: ~carry[1] & (carry[0] + 1 < _STEP_SIZES),
            attempt,
            (jnp.float32(-1), jnp.bool(False), jnp.float32(0)),
        )
        policy = unravel(jnp.where(accepted, start + full / 2**halvings, start))
        return policy, {
            "actor/kl": jnp.where(accepted, kl, 0),
            "actor/noise": jnp.exp(policy["log_std"]).mean(),
        }

    def fit_value(
        state: TRPOState, observation: Array, target: Array, key: Key, axis_name: str | None
    ) -> tuple[TRPOState, Metrics]:
        size = min(-(-settings.batch_size // device_count(axis_name)), len(target))
        orders = jax.vmap(lambda key: jax.random.permutation(key, len(target))[: len(target) // size * size])(
            jax.random.split(key, settings.value_epochs)
        )

        def step(state: TRPOState, rows: Array) -> tuple[TRPOState, Array]:
            def loss(params: PyTree) -> tuple[Array, Array]:
                return (jnp.square(value.apply(params, observation[rows])[:, 0] - target[rows]).mean(),) * 2

            grads, error = mean_gradient(loss, state.value, axis_name)
            updates, optimizer_state = optimizer.update(grads, state.value_optimizer)
            return TRPOState(state.policy, optax.apply_updates(state.value, updates), optimizer_state), error

        state, errors = jax.lax.scan(step, state, orders.reshape(-1, size))
        return state, {"critic/loss": errors.mean()}

    def learn(
        state: TRPOState, experience: Experience, key: Key, axis_name: str | None = None
    ) -> tuple[TRPOState, Metrics]:
        steps = experience.latest()
        values, next_values = (
            value.apply(state.value, x)[..., 0] for x in (steps.observation, steps.next_observation)
        )
        advantage = advantages(steps, values, next_values, settings.discount, settings.gae_lambda)
        observation, action, advantage, target = (
            jax.lax.collapse(x, 0, 2)
            for x in (steps.observation, steps.action, advantage, advantage + values)
        )
        advantage -= device_mean(advantage.mean(), axis_name)
        advantage /= jnp.sqrt(device_mean(jnp.square(advantage).mean(), axis_name)) + 1e-8
        policy, metrics = improve(state.policy, observation, action, advantage, axis_name)
        state, fitted = fit_value(state._replace(policy=policy), observation, target, key, axis_name)
        return state, metrics | fitted

    return Agent(init, act, None, learn=learn)


def _log_density(action: Array, mean: Array, log_std: Array) -> Array:
    """Up to a constant."""
    return -(jnp.square((action - mean) * jnp.exp(-log_std)) / 2 + log_std).sum(-1)


def _kl(old: tuple[Array, Array], new: tuple[Array, Array]) -> Array:
    spread = (jnp.exp(2 * old[1]) + jnp.square(old[0] - new[0])) * jnp.exp(-2 * new[1])
    return (new[1] - old[1] + (spread - 1) / 2).sum(-1).mean()
