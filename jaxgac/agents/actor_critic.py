"""What TD3 and OPOLO share: a deterministic actor, critics with targets, and the step that moves them."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxgac.agents.critics import make_critic, q_values
from jaxgac.agents.deterministic import Actor, ActorSettings, ActorState
from jaxgac.networks import Precision
from jaxgac.parallel import mean_gradient
from jaxgac.types import Array, Count, EnvSpec, Key, Limits, Metrics, PyTree, Rate, Share, Widths

# (actor's weights, critics' weights, whether this step trains the actor) -> what both descend
Loss = Callable[[PyTree, PyTree, bool], tuple[Array, Metrics]]


@dataclasses.dataclass(frozen=True)
class ActorCriticSettings(ActorSettings):
    critic_widths: Widths
    critics: Annotated[int, Limits(ge=1, le=16)]
    layer_norm: bool
    n_step: Count
    discount: Share
    target_rate: Rate
    actor_every: Count
    precision: Precision


class ActorCriticState(NamedTuple):
    actor: ActorState
    critics: list[PyTree]
    targets: list[PyTree]
    critic_optimizer: optax.OptState
    updates: Array
    target_actor: PyTree = None  # TD3's.
    inverse: PyTree = None  # OPOLO's.


class ActorCritic:
    def __init__(self, settings: ActorCriticSettings, spec: EnvSpec) -> None:
        self._settings, self._optimizer = settings, optax.adam(settings.learning_rate)
        self._critic = make_critic(
            spec,
            settings.critic_widths,
            normalize=settings.layer_norm,
            precision=settings.precision,
            glorot=True,
        )
        self.actor = Actor(settings, spec)

    def q_values(self, critics: list[PyTree], observation: Array, action: Array) -> Array:
        return q_values(self._critic, critics, observation, action)

    def init(self, key: Key) -> ActorCriticState:
        actor_key, *critic_keys = jax.random.split(key, 1 + self._settings.critics)
        critics = [self._critic.init(key) for key in critic_keys]
        return ActorCriticState(
            self.actor.init(actor_key),
            critics,
            jax.tree.map(jnp.copy, critics),
            self._optimizer.init(critics),
            jnp.zeros((), jnp.int32),
        )

    def step(
        self, state: ActorCriticState, loss: Loss, axis_name: str | None
    ) -> tuple[ActorCriticState, Metrics]:
        """Moves the critics, and at every `actor_every`th step the actor and the targets too.

        The actor and the critics descend from the same point, so that one pass serves both.
        """

        def critics_alone(state: ActorCriticState) -> tuple[ActorCriticState, Metrics]:
            grads, metrics = mean_gradient(
                lambda critics: loss(state.actor.params, critics, False), state.critics, axis_name
            )
            return self._descend(state, grads), metrics

        def everything(state: ActorCriticState) -> tuple[ActorCriticState, Metrics]:
            (actor_grads, critic_grads), metrics = mean_gradient(
                lambda params: loss(params[0], params[1], True),
                (state.actor.params, state.critics),
                axis_name,
            )
            state = self._descend(state, critic_grads)._replace(
                actor=self.actor.descend(state.actor, actor_grads)
            )
            followed = state.critics, None if state.target_actor is None else state.actor.params
            targets: PyTree = optax.incremental_update(
                followed, (state.targets, state.target_actor), self._settings.target_rate
            )
            return state._replace(targets=targets[0], target_actor=targets[1]), metrics

        if self._settings.actor_every == 1:
            return everything(state)
        return jax.lax.cond(state.updates % self._settings.actor_every == 0, everything, critics_alone, state)

    def _descend(self, state: ActorCriticState, grads: PyTree) -> ActorCriticState:
        updates, optimizer = self._optimizer.update(grads, state.critic_optimizer)
        critics: PyTree = optax.apply_updates(state.critics, updates)
        return state._replace(critics=critics, critic_optimizer=optimizer, updates=state.updates + 1)
