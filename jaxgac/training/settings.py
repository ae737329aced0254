"""The types and ranges of a run's settings. The presets hold their values."""

import dataclasses

from jaxgac.agents import SACSettings
from jaxgac.rewards import GACSettings
from jaxgac.types import setting


@dataclasses.dataclass(frozen=True)
class LoopSettings:
    num_envs: int = setting(ge=1, le=65_536)
    updates: int = setting(ge=1, le=10_000)
    random_steps: int = setting(ge=1, le=10**8)
    replay_size: int = setting(ge=1, le=10**8)
    normalize: bool
    demo_share: float = setting(ge=0, lt=1)
    log_every: int = setting(ge=1, le=10**9)
    eval_every: int = setting(ge=1, le=10**9)
    eval_episodes: int = setting(ge=1, le=10_000)
    checkpoint_seconds: float = setting(ge=0, le=10**6)


@dataclasses.dataclass(frozen=True)
class Settings:
    loop: LoopSettings
    agent: SACSettings
    reward: GACSettings

    def iterations(self, steps: int) -> int:
        """The whole number of iterations, at least one, that fits in an interval of `steps`."""
        return max(steps // self.loop.num_envs, 1)
