"""Methods by name. Each is an agent with, optionally, a reward learner."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxgac.agents import make_sac
from jaxgac.data.normalizer import Normalizer
from jaxgac.errors import check_name
from jaxgac.rewards import make_gac
from jaxgac.training.settings import Settings
from jaxgac.types import Agent, Array, EnvSpec, Key, PyTree, RewardLearner, Transition, broadcast_rows


class Method(NamedTuple):
    make_agent: Callable[..., Agent]
    make_reward: Callable[..., RewardLearner] | None = None


METHODS = {
    "gac": Method(make_sac, make_gac),
    "sac": Method(make_sac),
}


class Model(NamedTuple):
    """What a run has learned: the small part of its state, which is all that evaluation needs."""

    agent: PyTree
    reward: PyTree  # None where the task's reward is used.
    normalizer: Normalizer


@dataclasses.dataclass(frozen=True)
class Learner:
    """A method's functions, built for one task."""

    spec: EnvSpec
    agent: Agent
    reward: RewardLearner | None

    def init(self, key: Key) -> Model:
        agent_key, reward_key = jax.random.split(key)
        reward_state = self.reward.init(reward_key) if self.reward else None
        return Model(
            self.agent.init(agent_key), reward_state, Normalizer.identity(self.spec.observation_size)
        )

    def act(self, model: Model, observation: Array) -> Array:
        """The action without noise, from a raw observation and in the task's own units."""
        return self.spec.to_task_units(self.agent.act(model.agent, model.normalizer(observation)))

    def raw_reward(self, model: Model, observation: Array, action: Array, next_observation: Array) -> Array:
        """The learned reward, from raw observations and an action in the task's own units."""
        assert self.reward
        inputs = (
            model.normalizer(observation),
            self.spec.from_task_units(action),
            model.normalizer(next_observation),
        )
        return self.reward.reward(self.reward.parameters(model.reward), *broadcast_rows(*inputs))

    def rewards(self, model: Model, steps: Transition, discount: float) -> Array:
        """The rewards that the agent learns from, for standardised transitions."""
        if self.reward:
            return self.reward.payoff(self.reward.parameters(model.reward), steps, discount)
        assert steps.reward is not None
        return steps.reward


def describe_network(module: Any) -> str | None:
    """Names a user's Flax module and its attributes, in a way that another process would repeat."""
    return (
        None if module is None else re.sub(r"\s+", " ", re.sub(r"# attributes| at 0x\w+", "", repr(module)))
    )


def make_learner(method: str, settings: Settings, spec: EnvSpec, reward_network: Any = None) -> Learner:
    check_name("method", method, METHODS)
    make_agent, make_reward = METHODS[method]
    reward = make_reward(settings.reward, spec, reward_network) if make_reward else None
    return Learner(spec, make_agent(settings.agent, spec), reward)
