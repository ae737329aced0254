"""Twin delayed DDPG (Fujimoto et al. 2018), the agent of DAC and DACfO."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxgac.agents.actor_critic import ActorCritic, ActorCriticSettings, ActorCriticState
from jaxgac.parallel import normal
from jaxgac.types import Agent, Array, Batch, EnvSpec, Key, Metrics, PyTree, Weight


@dataclasses.dataclass(frozen=True)
class TD3Settings(ActorCriticSettings):
    target_noise: Weight
    target_noise_limit: Weight


def make_td3(settings: TD3Settings, spec: EnvSpec) -> Agent:
    core = ActorCritic(settings, spec)

    def init(key: Key) -> ActorCriticState:
        state = core.init(key)
        return state._replace(target_actor=jax.tree.map(jnp.copy, state.actor.params))

    def update(
        state: ActorCriticState, batch: Batch, key: Key, axis_name: str | None = None
    ) -> tuple[ActorCriticState, Metrics]:
        limit = settings.target_noise_limit
        noise = jnp.clip(settings.target_noise * normal(key, batch.action, axis_name), -limit, limit)
        next_action = jnp.clip(core.actor(state.target_actor, batch.next_observation) + noise, -1, 1)
        next_q = core.q_values(state.targets, batch.next_observation, next_action).min(0)
        target = batch.reward + batch.discount * next_q

        def loss(actor: PyTree, critics: list[PyTree], with_actor: bool) -> tuple[Array, Metrics]:
            q = core.q_values(critics, batch.observation, batch.action)
            total = error = jnp.square(q - target).mean(-1).sum()
            if with_actor:
                action = core.actor(actor, batch.observation)
                total -= core.q_values(jax.lax.stop_gradient(critics[:1]), batch.observation, action).mean()
            return total, {"critic/loss": error, "critic/q": q.mean()}

        return core.step(state, loss, axis_name)

    return Agent(init, core.actor.act, update)
