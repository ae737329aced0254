"""What defines a run: worked out from a request, stored as `config.json`, and compared on resuming."""

import dataclasses
import importlib.metadata
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxgac import __version__
from jaxgac.data.demos import Demonstrations, DemoSource, load_demos
from jaxgac.data.expert import check_fit
from jaxgac.envs.registry import describe_task, resolve_backend
from jaxgac.errors import InputError, check_name, check_range
from jaxgac.files import read_versioned, write_text
from jaxgac.training.devices import Hardware
from jaxgac.training.methods import METHODS
from jaxgac.training.presets import PRESETS, Flat, check_settings, flatten, read_preset
from jaxgac.training.settings import Settings
from jaxgac.types import EnvSpec

FORMAT_VERSION = 2  # Fields that version 1 lacks have defaults which give its behaviour.
CONFIG_FILE, DEMOS_FILE = "config.json", "demos.npz"
BEGUN_FILE = ".begun"  # Marks demonstrations as our own copy, until there is a config.
MAX_STEPS, MAX_SEED = 2 * 10**9, 2**31 - 1
_ONE_CPU = Hardware("cpu", 1)
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "mujoco", "dm-control", "numpy")


class Request(NamedTuple):
    """The arguments of `train`. None stands for the default or, in an earlier run, for what it used."""

    task: str | None = None
    method: str | None = None
    preset: str | os.PathLike | None = None
    demos: DemoSource | None = None
    num_demos: int | None = None
    steps: int | None = None
    seed: int | None = None
    backend: str | None = None
    overrides: Mapping[str, Any] | None = None


@dataclasses.dataclass(frozen=True)
class DemoSummary:
    source: str
    episodes: int
    return_mean: float | None
    sha256: str


@dataclasses.dataclass(frozen=True)
class Config:
    task: str
    method: str
    preset: str
    steps: int
    seed: int
    backend: str
    settings: Settings
    spec: EnvSpec
    demos: DemoSummary | None
    versions: dict[str, str]
    hardware: Hardware = _ONE_CPU  # What the settings were sized for.
    format_version: int = FORMAT_VERSION

    @property
    def iterations(self) -> int:
        """The run's length, rounded up so that every environment takes the same number of steps."""
        return -(-self.steps // self.settings.loop.num_envs)

    @property
    def env_steps(self) -> int:
        return self.iterations * self.settings.loop.num_envs

    def write(self, folder: Path, demos: Demonstrations | None) -> None:
        """The config makes a folder a run, so it comes after the demonstrations."""
        if demos and not (folder / CONFIG_FILE).exists():
            (folder / BEGUN_FILE).touch()
            demos.save(folder / DEMOS_FILE)
        write_text(folder / CONFIG_FILE, json.dumps(dataclasses.asdict(self), indent=2) + "\n")
        (folder / BEGUN_FILE).unlink(missing_ok=True)


def read_config(folder: Path) -> Config:
    path = folder / CONFIG_FILE
    if not path.is_file():
        cause = f"it has no {CONFIG_FILE}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a run: {cause}.")
    return read_versioned(path, Config, FORMAT_VERSION)


def new_config(request: Request, hardware: Hardware) -> tuple[Config, Demonstrations | None]:
    """Checks a request for a new run and fills in its defaults. Nothing is compiled."""
    task = "walker_walk" if request.task is None else request.task
    method = "gac" if request.method is None else request.method
    preset_name = "fast" if request.preset is None else request.preset
    check_name("method", method, METHODS)
    spec, preset = describe_task(task), read_preset(preset_name, hardware.accelerator)
    settings = _sized(preset.values, request.overrides, hardware)
    steps = preset.steps.get(task, preset.steps["default"]) if request.steps is None else request.steps
    seed = 0 if request.seed is None else request.seed
    check_range("steps", steps, 1, MAX_STEPS)
    check_range("seed", seed, 0, MAX_SEED)

    demos, summary = _requested_demos(request, task, method), None
    if demos is not None:
        check_fit(demos, task, spec)
        if demos.actions is None and settings.reward.inputs == "state_action":
            raise InputError(
                f"{demos.source} has no actions, which the default reward reads. "
                "Use --set=reward.inputs=state_next to learn from states alone."
            )
        summary = DemoSummary(demos.source, demos.episodes, demos.return_mean, demos.sha256())
    config = Config(
        task=task,
        method=method,
        preset=str(preset_name),
        steps=int(steps),
        seed=int(seed),
        backend=resolve_backend("auto" if request.backend is None else request.backend, hardware.platform),
        settings=_without_demo_actions(settings) if demos and demos.actions is None else settings,
        spec=spec,
        demos=summary,
        hardware=hardware,
        versions={"jaxgac": __version__} | {name: importlib.metadata.version(name) for name in _LIBRARIES},
    )
    return config, demos


def resumed_config(request: Request, folder: Path) -> tuple[Config, Demonstrations | None]:
    """Returns an earlier run's config with the requested steps, and refuses any other change by name."""
    config = read_config(folder)
    demos = load_demos(folder / DEMOS_FILE) if config.demos else None
    if demos and config.demos and demos.sha256() != config.demos.sha256:
        raise InputError(f"{folder / DEMOS_FILE} has changed since the run began. Put the original back.")

    stored = _flat(config.settings)
    # A built-in preset is known by its name, because a later release may tune its values.
    from_file = request.preset is not None and request.preset not in PRESETS
    if request.preset is not None and from_file:
        values = read_preset(request.preset, config.hardware.accelerator).values
        settings = _sized(values, request.overrides, config.hardware)
    else:
        settings = check_settings(stored | flatten(request.overrides or {}))
    asked: Flat = _flat(_without_demo_actions(settings) if demos and demos.actions is None else settings)
    asked |= {
        "task": request.task,
        "method": request.method,
        "preset": None if from_file else request.preset,
        "seed": request.seed,
        "backend": None if request.backend == "auto" else request.backend,
    }
    stored |= vars(config)
    changes = [
        f"{name} was {stored[name]!r}, not {value!r}"
        for name, value in asked.items()
        if value is not None and value != stored[name]
    ]
    if request.demos is None and config.demos:
        if request.num_demos not in (None, config.demos.episodes):
            changes.append(f"num_demos was {config.demos.episodes}, not {request.num_demos}")
    elif (given := _requested_demos(request, config.task, config.method)) and config.demos:  # noqa: SIM102
        if given.sha256() != config.demos.sha256:
            changes.append(
                f"demos held other data ({config.demos.episodes} episodes of {config.demos.source})"
            )
    if changes:
        raise InputError(
            f"The run in {folder} has other settings: {'; '.join(changes)}. "
            "Only steps may change. Use another --out for a new run."
        )
    steps = config.steps if request.steps is None else request.steps
    check_range("steps", steps, 1, MAX_STEPS)
    return dataclasses.replace(config, steps=int(steps), format_version=FORMAT_VERSION), demos


def _sized(values: Flat, overrides: Mapping[str, Any] | None, hardware: Hardware) -> Settings:
    """Rounds a preset's environments up so that all devices get as many, and its updates along with them."""
    asked = flatten(overrides or {})
    loop = check_settings(values | asked).loop
    if "loop.num_envs" not in asked:
        num_envs = -(-loop.num_envs // hardware.devices) * hardware.devices
        values = values | {
            "loop.num_envs": num_envs,
            "loop.updates": round(loop.updates * num_envs / loop.num_envs),
        }
    return check_settings(values | asked)


def _requested_demos(request: Request, task: str, method: str) -> Demonstrations | None:
    if METHODS[method].make_reward is None:
        if request.demos is not None or request.num_demos is not None:
            raise InputError(f"{method} learns from the task's reward, and takes no demonstrations.")
        return None
    if request.demos is None:
        return load_demos(task, 1 if request.num_demos is None else request.num_demos)
    return load_demos(request.demos, request.num_demos)


def _without_demo_actions(settings: Settings) -> Settings:
    """Critics cannot learn from steps whose actions are unknown."""
    return dataclasses.replace(settings, loop=dataclasses.replace(settings.loop, demo_share=0.0))


def _flat(settings: Settings) -> Flat:
    return flatten(dataclasses.asdict(settings))
