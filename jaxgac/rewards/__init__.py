"""Reward learners: bundles of pure functions that learn a reward from demonstrations."""

from jaxgac.rewards.discriminator import DiscriminatorSettings, make_discriminator
from jaxgac.rewards.gac import GACSettings, make_gac

__all__ = ["DiscriminatorSettings", "GACSettings", "make_discriminator", "make_gac"]
