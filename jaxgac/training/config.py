"""What defines a run, as it is stored in `config.json`."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Generic

from jaxgac.data.demos import Demonstrations
from jaxgac.data.loading import load_demos
from jaxgac.envs import Env, make_env
from jaxgac.errors import InputError
from jaxgac.files import read_versioned, write_text
from jaxgac.training.devices import Hardware
from jaxgac.training.methods import find_method
from jaxgac.training.settings import AgentSettings, RewardSettings, Settings
from jaxgac.types import EnvSpec

FORMAT_VERSION = 4  # Fields that earlier versions lack have defaults which give their behaviour.
CONFIG_FILE, DEMOS_FILE, HELD_OUT_FILE = "config.json", "demos.npz", "held_out.npz"
REWARD_FOLDER = "reward"  # The run whose frozen reward this one learns from, without its replay buffer.
BEGUN_FILE = ".begun"  # Marks the inputs as our own copies, until there is a config.
MAX_STEPS, MAX_SEED, MAX_EPISODES = 2 * 10**9, 2**31 - 1, 10_000
_ONE_CPU = Hardware("cpu", 1)


@dataclasses.dataclass(frozen=True)
class DemoSummary:
    source: str
    episodes: int
    return_mean: float | None
    sha256: str
    given_sha256: str | None = None  # For images: of what they were drawn or stacked from.


@dataclasses.dataclass(frozen=True)
class RewardSummary:
    source: str
    method: str
    task: str
    sha256: str


@dataclasses.dataclass(frozen=True)
class Config(Generic[AgentSettings, RewardSettings]):
    task: str
    method: str
    preset: str
    steps: int
    seed: int
    backend: str
    settings: Settings[AgentSettings, RewardSettings]
    spec: EnvSpec
    demos: DemoSummary | None
    versions: dict[str, str]
    hardware: Hardware = _ONE_CPU  # What the settings were sized for.
    reward_network: str | None = None  # A description of the user's own, which is code and is not stored.
    reward: RewardSummary | None = None  # A frozen one, in place of the task's.
    format_version: int = FORMAT_VERSION

    @property
    def iterations(self) -> int:
        """The run's length, rounded up so that every environment takes the same number of steps."""
        return -(-self.steps // self.settings.stride)

    @property
    def env_steps(self) -> int:
        return self.iterations * self.settings.stride

    def make_env(self, num_envs: int, backend: str | None = None, task: str | None = None) -> Env:
        """With the run's kind of observation, and by default its backend and task."""
        return make_env(task or self.task, num_envs, backend or self.backend, self.settings.pixels)

    def write(self, folder: Path, write_inputs: Callable[[Path], None]) -> None:
        """The config makes a folder a run, so it comes after the run's copies of its inputs."""
        if not (folder / CONFIG_FILE).exists():
            (folder / BEGUN_FILE).touch()
            write_inputs(folder)
        write_text(folder / CONFIG_FILE, json.dumps(dataclasses.asdict(self), indent=2) + "\n")
        (folder / BEGUN_FILE).unlink(missing_ok=True)


def read_config(folder: Path) -> Config:
    path = folder / CONFIG_FILE
    if not path.is_file():
        cause = f"it has no {CONFIG_FILE}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run: {cause}.")

    def choose(stored: dict) -> type[Config]:
        obs = "pixels" if dict(stored["settings"]).get("pixels") else "state"
        return find_method(stored["method"], obs).bind(Config)

    return read_versioned(path, choose, FORMAT_VERSION)


def read_demos(folder: Path, name: str = DEMOS_FILE) -> Demonstrations | None:
    return load_demos(folder / name) if (folder / name).exists() else None
