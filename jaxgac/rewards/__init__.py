"""Reward learners: bundles of pure functions that learn a reward from demonstrations."""

from jaxgac.rewards.airl import AIRLSettings, make_airl
from jaxgac.rewards.discriminator import DiscriminatorSettings, make_discriminator
from jaxgac.rewards.gac import GACSettings, make_gac

__all__ = [
    "AIRLSettings",
    "DiscriminatorSettings",
    "GACSettings",
    "make_airl",
    "make_discriminator",
    "make_gac",
]
