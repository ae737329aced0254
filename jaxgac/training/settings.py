"""The types and ranges of a run's settings. The presets hold their values."""

import dataclasses
from typing import Annotated, Generic, TypeVar

from jaxgac.envs.pixels import PixelSettings
from jaxgac.types import Count, Limits, Share, Steps

AgentSettings = TypeVar("AgentSettings")
RewardSettings = TypeVar("RewardSettings")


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
    every: Steps = 1


@dataclasses.dataclass(frozen=True)
class Settings(Generic[AgentSettings, RewardSettings]):
    """The method decides the classes of `agent` and `reward`."""

    loop: LoopSettings
    agent: AgentSettings
    reward: RewardSettings  # None for a method without a reward.
    pixels: PixelSettings | None = None  # None where the state is observed.

    @property
    def obs(self) -> str:
        return "pixels" if self.pixels else "state"

    @property
    def stride(self) -> int:
        """The environment steps in an iteration."""
        return self.loop.num_envs * (self.pixels.action_repeat if self.pixels else 1)

    @property
    def reward_inputs(self) -> str | None:
        return getattr(self.reward, "inputs", None)

    def iterations(self, steps: int) -> int:
        """The whole number of iterations, at least one, that fits in an interval of `steps`."""
        return max(steps // self.stride, 1)
