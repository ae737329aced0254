"""AIRL (Fu et al. 2018) and GCL in its adversarial form (Finn et al. 2016).

Their discriminator is `exp(f) / (exp(f) + pi)`, so its logit is `f - log pi` and `f` is a reward. The agent
adds its own entropy bonus, so it is paid `f` without the density, and without AIRL's shaping.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp

from jaxgac.networks import make_mlp
from jaxgac.rewards.discriminator import DiscriminatorSettings, Form, make_discriminator
from jaxgac.types import Array, Count, EnvSpec, Key, Policy, Positive, PyTree, RewardLearner, Window


@dataclasses.dataclass(frozen=True)
class AIRLSettings(DiscriminatorSettings):
    shaped: bool
    segment: Count
    density_limit: Positive


def make_airl(settings: AIRLSettings, spec: EnvSpec, network: Any = None) -> RewardLearner:
    """Its `update` needs the policy's density, and so the expert's actions even for a reward of states."""
    potential = make_mlp(
        spec.observation_size, settings.widths, 1, activation=settings.activation, glorot=True
    )

    def init(key: Key) -> dict[str, PyTree]:
        return {"potential": potential.init(key)} if settings.shaped else {}

    def logits(theta: PyTree, outputs: Array, window: Window, policy: Policy) -> Array:
        steps = window.transitions
        if settings.shaped:
            before, after = (
                potential.apply(theta["potential"], x)[..., 0]
                for x in (steps.observation, steps.next_observation)
            )
            outputs += jnp.where(steps.terminated, 0, policy.discount * after) - before
        assert policy.log_density
        # Off its own actions a narrow policy has no density to speak of, and `f` would get no gradient there.
        limit = settings.density_limit
        density = jnp.clip(policy.log_density(steps.observation, steps.action), -limit, limit)
        return jnp.where(window.valid, outputs - density, 0).sum(-1)

    return make_discriminator(settings, spec, network, Form(settings.segment, init, logits, lambda f: f))
