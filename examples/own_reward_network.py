"""Your own Flax module as the reward: a quadratic bowl, whose centre can be read off afterwards.

python -m examples.own_reward_network [STEPS]
"""

import sys
from typing import Any

import flax.linen as nn
import jax

import jaxgac


class Bowl(nn.Module):
    """Maps standardised inputs to a logit. The reward is its sigmoid."""

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        centre, steepness = (
            self.param(name, nn.initializers.zeros, inputs.shape[-1:]) for name in ("centre", "steepness")
        )
        return 2 - (nn.softplus(steepness) * (inputs - centre) ** 2).sum(-1)


def main(steps: int = 64_000, overrides: dict | None = None, **options: Any) -> jaxgac.Run:
    overrides = {"reward.inputs": "state", **(overrides or {})}
    trained = jaxgac.train(
        "cartpole_swingup", reward_network=Bowl(), steps=steps, overrides=overrides, **options
    )
    run = jaxgac.load(trained.path, reward_network=Bowl())  # A run stores the weights, and no code.
    mean, std = run.model.normalizer
    print("The best state:", mean + std * run.reward_parameters["centre"])
    return run


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
