"""OPOLO's agent (Zhu et al. 2020): a saddle point of the DICE objective, pulled towards inferred actions."""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from jaxgac.agents.actor_critic import ActorCritic, ActorCriticSettings, ActorCriticState
from jaxgac.agents.inverse import InverseModel, InverseSettings
from jaxgac.types import (
    Agent,
    Array,
    Batch,
    EnvSpec,
    Experience,
    Key,
    Metrics,
    Positive,
    PyTree,
    Transition,
    Weight,
)

# The actor follows residuals between 0 and this: they stand for a ratio of densities.
_LARGEST_RESIDUAL = 100


@dataclasses.dataclass(frozen=True)
class OPOLOSettings(ActorCriticSettings):
    alpha: Positive
    regularizer: Weight
    residual_gradient: bool
    inverse: InverseSettings


def dice_objective(
    start_values: Array,
    residuals: Array,
    discount: float,
    alpha: float,
    start_weights: Array | None = None,
    weights: Array | None = None,
) -> Array:
    """`(1 - discount) E[Q(s0, pi(s0))] + E[residual^2] / (2 alpha)`, which Q lowers and the policy raises.

    A residual is `reward + discount * Q(s', pi(s')) - Q(s, a)`, at a pair from the replay buffer. The weights
    give the two expectations, which are otherwise plain means.
    """
    spread = jnp.average(jnp.square(residuals), weights=weights)
    return (1 - discount) * jnp.average(start_values, weights=start_weights) + spread / (2 * alpha)


def make_opolo(settings: OPOLOSettings, spec: EnvSpec) -> Agent:
    """Its `update` takes the expert's transitions, for the regulariser, as a last argument, `shown`."""
    core, inverse = ActorCritic(settings, spec), InverseModel(settings.inverse, spec)

    def init(key: Key) -> ActorCriticState:
        core_key, inverse_key = jax.random.split(key)
        return core.init(core_key)._replace(inverse=inverse.init(inverse_key))

    def value(actor: PyTree, critics: list[PyTree], observation: Array) -> Array:
        action = core.actor(actor, observation)
        # The same action with its gradient reversed, so that the actor climbs what the critics descend.
        return core.q_values(critics, observation, 2 * jax.lax.stop_gradient(action) - action).min(0)

    def update(
        state: ActorCriticState,
        batch: Batch,
        key: Key,
        axis_name: str | None = None,
        shown: Transition | None = None,
    ) -> tuple[ActorCriticState, Metrics]:
        def loss(actor: PyTree, critics: list[PyTree], with_actor: bool) -> tuple[Array, Metrics]:
            q = core.q_values(critics, batch.observation, batch.action)
            target = batch.reward + batch.discount * value(actor, state.targets, batch.next_observation)
            held = jax.lax.stop_gradient(target)
            if settings.residual_gradient:
                held = jnp.where((held > q) & (held < q + _LARGEST_RESIDUAL), target, held)
            starts, discount = value(actor, critics, batch.observation), settings.discount**settings.n_step
            total = 2 * settings.alpha * dice_objective(starts, held - q, discount, settings.alpha)
            if with_actor and shown is not None:
                gap = core.actor(actor, shown.observation) - inverse(state.inverse, shown)
                total += settings.regularizer * jnp.square(gap).mean()
            return total, {"critic/loss": jnp.square(held - q).mean(), "critic/q": q.mean()}

        return core.step(state, loss, axis_name)

    def learn(
        state: ActorCriticState, experience: Experience, key: Key, axis_name: str | None = None
    ) -> tuple[ActorCriticState, Metrics]:
        batch_key, shown_key = jax.random.split(key)
        batch = experience.batch(batch_key, functools.partial(inverse, state.inverse))
        shown = experience.expert.sample(shown_key, settings.batch_size).at(0)
        return update(state, batch, key, axis_name, shown if settings.regularizer else None)

    return Agent(init, core.actor.act, update, learn=learn, study=inverse.study)
