"""Agents: bundles of pure functions that learn a policy, from rewards or straight from demonstrations."""

from jaxgac.agents.cloning import BCOSettings, make_cloning
from jaxgac.agents.deterministic import ActorSettings
from jaxgac.agents.drq import DrQSettings, make_drq
from jaxgac.agents.opolo import OPOLOSettings, dice_objective, make_opolo
from jaxgac.agents.sac import SACSettings, make_sac
from jaxgac.agents.td3 import TD3Settings, make_td3
from jaxgac.agents.trpo import TRPOSettings, make_trpo

__all__ = [
    "ActorSettings",
    "BCOSettings",
    "DrQSettings",
    "OPOLOSettings",
    "SACSettings",
    "TD3Settings",
    "TRPOSettings",
    "dice_objective",
    "make_cloning",
    "make_drq",
    "make_opolo",
    "make_sac",
    "make_td3",
    "make_trpo",
]
