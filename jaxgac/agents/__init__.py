"""Agents: bundles of pure functions that learn a policy from rewards."""

from jaxgac.agents.sac import SACSettings, make_sac

__all__ = ["SACSettings", "make_sac"]
