"""What a learned reward reads of a transition."""

from collections.abc import Callable
from typing import Literal

import jax.numpy as jnp
import numpy as np

from jaxgac.errors import InputError
from jaxgac.types import Array, EnvSpec, entries

RewardInputs = Literal["state_action", "state", "state_next"]
Names = tuple[str, ...]
ABSORBING_GAIN = 10  # The absorbing state's logit is one weight, which must keep up with a whole network.


def make_inputs(
    inputs: RewardInputs, hide: Names, spec: EnvSpec
) -> tuple[int, Callable[[Array, Array, Array], Array]]:
    """Returns the inputs' size, and a function that joins them from an observation, action and successor."""
    shown = np.setdiff1d(
        np.arange(spec.observation_size), [i for name in hide for i in entries(spec.observation_layout, name)]
    )
    if not len(shown):
        raise InputError("reward.hide leaves the reward no entry of the observation to read.")

    def visible(observation: Array) -> Array:
        return observation[..., shown] if hide else observation

    def join(observation: Array, action: Array, next_observation: Array) -> Array:
        if inputs == "state":  # It reads the state reached, so that it pays the action which led there.
            return visible(next_observation)
        second = action if inputs == "state_action" else visible(next_observation)
        return jnp.concatenate([visible(observation), second], -1)

    return len(shown) + {"state_action": spec.action_size, "state": 0, "state_next": len(shown)}[inputs], join
