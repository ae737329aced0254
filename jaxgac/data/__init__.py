"""Replay, observation statistics and demonstrations."""

from jaxgac.data.expert import expert_replay
from jaxgac.data.replay import Replay, n_step_batch

__all__ = ["Replay", "expert_replay", "n_step_batch"]
