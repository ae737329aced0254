"""Behavioural cloning: of the expert's actions (BC), or of an inverse model's (BCO, Torabi et al. 2018)."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxgac.agents.deterministic import Actor, ActorSettings, ActorState
from jaxgac.agents.inverse import InverseModel, InverseSettings, InverseState
from jaxgac.parallel import mean_gradient
from jaxgac.types import Agent, Array, EnvSpec, Experience, Key, Metrics, PyTree


@dataclasses.dataclass(frozen=True)
class BCOSettings(ActorSettings):
    inverse: InverseSettings


class CloningState(NamedTuple):
    actor: ActorState
    inverse: InverseState | None


def make_cloning(settings: ActorSettings, spec: EnvSpec) -> Agent:
    actor = Actor(settings, spec)
    inverse = InverseModel(settings.inverse, spec) if isinstance(settings, BCOSettings) else None

    def init(key: Key) -> CloningState:
        actor_key, inverse_key = jax.random.split(key)
        return CloningState(actor.init(actor_key), inverse.init(inverse_key) if inverse else None)

    def learn(
        state: PyTree, experience: Experience, key: Key, axis_name: str | None = None
    ) -> tuple[CloningState, Metrics]:
        shown = experience.expert.sample(key, settings.batch_size).at(0)
        action = inverse(state.inverse, shown) if inverse else shown.action

        def loss(params: PyTree) -> tuple[Array, Metrics]:
            error = jnp.square(actor(params, shown.observation) - action).mean()
            return error, {"actor/loss": error}

        grads, metrics = mean_gradient(loss, state.actor.params, axis_name)
        return state._replace(actor=actor.descend(state.actor, grads)), metrics

    study = inverse.study if inverse else None
    return Agent(init, actor.act, None, learn=learn, study=study, interacts=inverse is not None)
