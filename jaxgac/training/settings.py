"""The types and ranges of a run's settings. The presets hold their values."""

import dataclasses
from typing import Annotated

from jaxgac.agents import SACSettings
from jaxgac.rewards import GACSettings
from jaxgac.types import Count, Limits, Share, Steps


@dataclasses.dataclass(frozen=True)
class LoopSettings:
    num_envs: Annotated[int, Limits(ge=1, le=65_536)]
    updates: Count
    random_steps: Steps
    replay_size: Steps
    normalize: bool
    demo_share: Share
    log_every: Steps
    eval_every: Steps
    eval_episodes: Count
    checkpoint_seconds: Annotated[float, Limits(ge=0, le=10**6)]


@dataclasses.dataclass(frozen=True)
class Settings:
    loop: LoopSettings
    agent: SACSettings
    reward: GACSettings

    def iterations(self, steps: int) -> int:
        """The whole number of iterations, at least one, that fits in an interval of `steps`."""
        return max(steps // self.loop.num_envs, 1)
