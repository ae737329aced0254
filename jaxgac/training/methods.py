"""Methods by name. Each is an agent with, optionally, a reward learner."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax

from jaxgac import agents, rewards
from jaxgac.data.normalizer import Normalizer
from jaxgac.errors import InputError, check_name
from jaxgac.training.settings import Settings
from jaxgac.types import Agent, Array, EnvSpec, Key, PyTree, RewardLearner, Transition, broadcast_rows


class Method(NamedTuple):
    """What it reads of demonstrations, and for each part the class of its settings and its factory."""

    reads: Literal["nothing", "states", "actions", "reward.inputs"]  # The last leaves it to that setting.
    agent_settings: type
    make_agent: Callable[..., Agent]
    reward_settings: type | None = None
    make_reward: Callable[..., RewardLearner] | None = None

    def bind(self, generic: Any) -> Any:
        """`Settings` or `Config`, with this method's classes for its parameters."""
        return generic[self.agent_settings, self.reward_settings]


_SAC, _TD3 = (agents.SACSettings, agents.make_sac), (agents.TD3Settings, agents.make_td3)
_TRPO = agents.TRPOSettings, agents.make_trpo
_DISCRIMINATOR = rewards.DiscriminatorSettings, rewards.make_discriminator
METHODS = {
    "gac": Method("reward.inputs", *_SAC, rewards.GACSettings, rewards.make_gac),
    "opolo": Method("states", agents.OPOLOSettings, agents.make_opolo, *_DISCRIMINATOR),
    "dac": Method("reward.inputs", *_TD3, *_DISCRIMINATOR),
    "dacfo": Method("states", *_TD3, *_DISCRIMINATOR),
    "gail": Method("reward.inputs", *_TRPO, *_DISCRIMINATOR),
    "gaifo": Method("states", *_TRPO, *_DISCRIMINATOR),
    "airl": Method("actions", *_SAC, rewards.AIRLSettings, rewards.make_airl),
    "gcl": Method("actions", *_SAC, rewards.AIRLSettings, rewards.make_airl),
    "bc": Method("actions", agents.ActorSettings, agents.make_cloning),
    "bco": Method("states", agents.BCOSettings, agents.make_cloning),
    "sac": Method("nothing", *_SAC, rewards.GACSettings),  # It shares GAC's presets.
}
# From pixels, DrQ-v2 takes the agent's place.
PIXEL_METHODS = {
    name: METHODS[like]._replace(agent_settings=agents.DrQSettings, make_agent=agents.make_drq)
    for name, like in {"drqv2": "sac", **{x: x for x in ("gac", "dac", "dacfo", "airl", "gcl")}}.items()
}
WITHOUT_ACTIONS = (
    *(name for name, method in METHODS.items() if method.reads == "states"),
    "gac --set=reward.inputs=state_next",
)


def find_method(name: str, obs: str | None = None) -> Method:
    """Without `obs`, it is the state if the method can learn from that."""
    check_name("method", name, METHODS | PIXEL_METHODS)
    check_name("kind of observation", obs := obs or default_obs(name), ("state", "pixels"))
    if name not in (known := PIXEL_METHODS if obs == "pixels" else METHODS):
        raise InputError(f"{name} does not work with --obs={obs}. These methods do: {', '.join(known)}.")
    return known[name]


def default_obs(method: str) -> str:
    return "state" if method in METHODS else "pixels"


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
    imitates: bool  # If so, it never sees the task's reward.

    @property
    def seen_spec(self) -> EnvSpec:
        """The task as a reward learner has it."""
        return _seen_spec(self.spec, self.agent)

    def init(self, key: Key) -> Model:
        agent_key, reward_key = jax.random.split(key)
        reward_state = self.reward.init(reward_key) if self.reward else None
        return Model(
            self.agent.init(agent_key), reward_state, Normalizer.identity(self.seen_spec.observation_size)
        )

    def see(self, model: Model, observation: Array, key: Key | None = None) -> Array:
        """What a reward reads of raw observations: standardised states, or the encoding of images."""
        sight = self.agent.sight
        return sight.see(model.agent, observation, key) if sight else model.normalizer(observation)

    def see_steps(self, model: Model, raw: Transition, key: Key | None = None) -> Transition:
        """With a key, images shift at random as they do in training."""
        keys = (None, None) if key is None else jax.random.split(key)
        return raw._replace(
            observation=self.see(model, raw.observation, keys[0]),
            next_observation=self.see(model, raw.next_observation, keys[1]),
        )

    def agent_input(self, model: Model, observation: Array) -> Array:
        return observation if self.agent.sight else model.normalizer(observation)

    def act(self, model: Model, observation: Array) -> Array:
        """The action without noise, from a raw observation and in the task's own units."""
        return self.spec.to_task_units(self.agent.act(model.agent, self.agent_input(model, observation)))

    def raw_reward(self, model: Model, observation: Array, action: Array, next_observation: Array) -> Array:
        """The learned reward, from raw observations and an action in the task's own units."""
        inputs = (
            self.see(model, observation),
            self.spec.from_task_units(action),
            self.see(model, next_observation),
        )
        return self.seen_reward(model, *broadcast_rows(*inputs))

    def seen_reward(self, model: Model, seen: Array, action: Array, next_seen: Array) -> Array:
        assert self.reward
        return self.reward.reward(self.reward.parameters(model.reward), seen, action, next_seen)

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
    parts, own, reward = find_method(method, settings.obs), settings.reward, None
    agent = parts.make_agent(settings.agent, spec)
    if parts.make_reward:
        own = dataclasses.replace(own, hide=agent.sight.private) if agent.sight else own
        reward = parts.make_reward(own, _seen_spec(spec, agent), reward_network)
    return Learner(spec, agent, reward, parts.reads != "nothing")


def _seen_spec(spec: EnvSpec, agent: Agent) -> EnvSpec:
    return (
        dataclasses.replace(spec, observation_layout=agent.sight.layout, image=None) if agent.sight else spec
    )
