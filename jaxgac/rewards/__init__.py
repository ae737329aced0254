"""Reward learners: bundles of pure functions that learn a reward from demonstrations."""

from jaxgac.rewards.gac import GACSettings, make_gac

__all__ = ["GACSettings", "make_gac"]
