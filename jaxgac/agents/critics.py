"""An ensemble of Q-networks."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from jaxgac.networks import make_mlp
from jaxgac.types import Array, EnvSpec, Network, PyTree


def make_critic(spec: EnvSpec, widths: Sequence[int], **options: Any) -> Network:
    """One critic, over an observation and an action side by side. `options` are those of `make_mlp`."""
    return make_mlp(spec.observation_size + spec.action_size, widths, 1, **options)


def q_values(critic: Network, ensemble: Sequence[PyTree], observation: Array, action: Array) -> Array:
    """[critics, B]. On a CPU, one product for each critic is quicker than a batched product for all."""
    inputs = jnp.concatenate([observation, action], -1)
    return jnp.stack([critic.apply(params, inputs)[..., 0] for params in ensemble])
