"""What a learned reward reads of a transition."""

from typing import Literal

import jax.numpy as jnp

from jaxgac.types import Array, EnvSpec

RewardInputs = Literal["state_action", "state", "state_next"]


def input_size(inputs: RewardInputs, spec: EnvSpec) -> int:
    extra = {"state_action": spec.action_size, "state": 0, "state_next": spec.observation_size}
    return spec.observation_size + extra[inputs]


def join_inputs(inputs: RewardInputs, observation: Array, action: Array, next_observation: Array) -> Array:
    """A `state` reward reads the state reached, so that it pays the action which led there."""
    if inputs == "state":
        return next_observation
    return jnp.concatenate([observation, action if inputs == "state_action" else next_observation], -1)
