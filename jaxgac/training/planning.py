"""From the arguments of `train` to a new run's config, or to an earlier run's, which they must match."""

import dataclasses
import importlib.metadata
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxgac import __version__
from jaxgac.data.demos import Demonstrations, bundled_demos
from jaxgac.data.expert import fit_to_task
from jaxgac.data.loading import DemoSource, load_demos
from jaxgac.envs.registry import make_simulator, name_again, quicker_backend, runs_own_code
from jaxgac.errors import InputError, check_range
from jaxgac.training.config import (
    DEMOS_FILE,
    FORMAT_VERSION,
    HELD_OUT_FILE,
    MAX_SEED,
    MAX_STEPS,
    REWARD_FOLDER,
    Config,
    DemoSummary,
    read_config,
    read_demos,
)
from jaxgac.training.devices import Hardware
from jaxgac.training.folder import holds_run
from jaxgac.training.methods import WITHOUT_ACTIONS, describe_network, find_method, make_learner
from jaxgac.training.presets import PRESETS, Flat, check_settings, flat_settings, flatten, read_preset
from jaxgac.training.run import Run
from jaxgac.training.settings import Settings
from jaxgac.training.transfer import FrozenReward
from jaxgac.types import EnvSpec

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "mujoco", "dm-control", "numpy")
_HELD_OUT = 10  # The most episodes kept, of those that `num_demos` leaves.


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
    reward_network: Any = None
    reward: str | os.PathLike | Run | None = None


class Plan(NamedTuple):
    config: Config
    demos: Demonstrations | None
    held_out: Demonstrations | None  # Kept only for a task without a reward.
    reward_network: Any
    reward: FrozenReward | None

    def write_inputs(self, folder: Path) -> None:
        for demos, name in ((self.demos, DEMOS_FILE), (self.held_out, HELD_OUT_FILE)):
            if demos:
                demos.save(folder / name)
        if self.reward:
            self.reward.copy_to(folder)


def plan_run(request: Request, folder: Path | None, hardware: Hardware) -> Plan:
    return _resumed(request, folder) if folder and holds_run(folder) else _new(request, hardware)


def _new(request: Request, hardware: Hardware) -> Plan:
    """Checks a request for a new run and fills in its defaults. Nothing is compiled."""
    task = "walker_walk" if request.task is None else request.task
    method = "gac" if request.method is None else request.method
    preset_name = "fast" if request.preset is None else request.preset
    parts = find_method(method)
    if not isinstance(task, str):
        raise InputError(
            "Name the task as MODULE:FACTORY, such as __main__:make_task, so that the run can record it."
        )
    backend = "auto" if request.backend is None else request.backend
    simulator = make_simulator(task, backend)
    if request.reward is not None and parts.reads != "nothing":
        raise InputError(
            f"{method} learns from demonstrations. To learn from a run's reward, add --method=sac."
        )
    if parts.reads == "nothing" and request.reward is None and not simulator.has_reward:
        raise InputError(f"{method} learns from the task's reward, and {task} has none.")
    # Hundreds of environments are no cheaper than a few where the host steps them one by one.
    hardware = dataclasses.replace(hardware, platform="cpu") if simulator.on_host else hardware
    spec, preset = simulator.spec, read_preset(preset_name, hardware.accelerator, method)
    settings = _sized(preset.values, request.overrides, hardware, method)
    if backend == "auto" and simulator.backend == "native":
        backend = quicker_backend(settings.loop.num_envs, hardware.platform)
        simulator = simulator if backend == "native" else make_simulator(task, backend)
    steps = preset.steps_of(task) if request.steps is None else request.steps
    seed = 0 if request.seed is None else request.seed
    check_range("steps", steps, 1, MAX_STEPS)
    check_range("seed", seed, 0, MAX_SEED)

    if request.reward_network is not None and not parts.make_reward:
        raise InputError(f"{method} learns no reward, and takes no network for one.")
    make_learner(method, settings, spec, request.reward_network)  # It refuses what does not fit the task.

    (demos, held_out), summary = _requested_demos(request, task, method, spec), None
    if demos is not None:
        reads_actions = parts.reads == "actions" or settings.reward_inputs == "state_action"
        if demos.actions is None and reads_actions:
            raise InputError(
                f"{demos.source} has no actions, which {method} needs. "
                f"These methods learn from states alone: {', '.join(WITHOUT_ACTIONS)}."
            )
        summary = DemoSummary(demos.source, demos.episodes, demos.return_mean, demos.sha256())
    frozen = None if request.reward is None else FrozenReward.open(request.reward, task, spec)
    config = Config(
        task=task,
        method=method,
        preset=str(preset_name),
        steps=int(steps),
        seed=int(seed),
        backend=simulator.backend,
        settings=_for_demos(settings, demos),
        spec=spec,
        demos=summary,
        hardware=hardware,
        reward_network=describe_network(request.reward_network),
        reward=frozen.summary() if frozen else None,
        versions={"jaxgac": __version__} | {name: importlib.metadata.version(name) for name in _LIBRARIES},
    )
    return Plan(config, demos, None if simulator.has_reward else held_out, request.reward_network, frozen)


def _resumed(request: Request, folder: Path) -> Plan:
    """Returns an earlier run's config with the requested steps, and refuses any other change by name."""
    config = read_config(folder)
    if request.method not in (None, config.method):  # Its settings would not even have the same names.
        raise InputError(_refusal(folder, [f"method was {config.method!r}, not {request.method!r}"]))
    if runs_own_code(config.task) and request.task is None:
        raise InputError(name_again(config.task))
    demos = load_demos(folder / DEMOS_FILE) if config.demos else None
    if demos and config.demos and demos.sha256() != config.demos.sha256:
        raise InputError(f"{folder / DEMOS_FILE} has changed since the run began. Put the original back.")

    stored, method = flat_settings(config.settings), config.method
    # A built-in preset is known by its name, and a file by what it sets, because a release may tune `fast`.
    from_file, values = request.preset is not None and request.preset not in PRESETS, stored
    if request.preset is not None and from_file:
        preset = read_preset(request.preset, config.hardware.accelerator, method)
        sized = flat_settings(_sized(preset.values, request.overrides, config.hardware, method))
        values = stored | {name: sized[name] for name in preset.own}
    settings = check_settings(values | flatten(request.overrides or {}), method)
    asked: Flat = flat_settings(_for_demos(settings, demos))
    asked |= {
        "task": request.task,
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
    if (network := describe_network(request.reward_network)) != config.reward_network:
        changes.append(f"reward_network was {config.reward_network}, not {network}")
    if request.demos is None and config.demos:
        if request.num_demos not in (None, config.demos.episodes):
            changes.append(f"num_demos was {config.demos.episodes}, not {request.num_demos}")
    elif (given := _requested_demos(request, config.task, config.method, config.spec)[0]) and config.demos:  # noqa: SIM102
        if given.sha256() != config.demos.sha256:
            changes.append(
                f"demos held other data ({config.demos.episodes} episodes of {config.demos.source})"
            )
    frozen = FrozenReward.open(folder / REWARD_FOLDER, config.task, config.spec) if config.reward else None
    if frozen and config.reward and frozen.summary().sha256 != config.reward.sha256:
        raise InputError(f"{folder / REWARD_FOLDER} has changed since the run began. Put the original back.")
    if request.reward is not None:
        other = FrozenReward.open(request.reward, config.task, config.spec).summary()
        if not config.reward or other.sha256 != config.reward.sha256:
            changes.append(
                f"reward was {config.reward.source if config.reward else None}, with other weights"
            )
    if changes:
        raise InputError(_refusal(folder, changes))
    steps = config.steps if request.steps is None else request.steps
    check_range("steps", steps, 1, MAX_STEPS)
    config = dataclasses.replace(config, steps=int(steps), format_version=FORMAT_VERSION)
    return Plan(config, demos, read_demos(folder, HELD_OUT_FILE), request.reward_network, frozen)


def _refusal(folder: Path, changes: list[str]) -> str:
    return (
        f"The run in {folder} has other settings: {'; '.join(changes)}. "
        "Only steps may change. Use another --out for a new run."
    )


def _sized(values: Flat, overrides: Mapping[str, Any] | None, hardware: Hardware, method: str) -> Settings:
    """Rounds a preset's environments up so that all devices get as many, and its updates along with them."""
    asked = flatten(overrides or {})
    loop = check_settings(values | asked, method).loop
    if "loop.num_envs" not in asked:
        num_envs = -(-loop.num_envs // hardware.devices) * hardware.devices
        # Rounds of updates come no oftener than the environments step together.
        growth = max(num_envs, loop.every) / max(loop.num_envs, loop.every)
        values = values | {"loop.num_envs": num_envs, "loop.updates": round(loop.updates * growth)}
    return check_settings(values | asked, method)


def _requested_demos(
    request: Request, task: str, method: str, spec: EnvSpec
) -> tuple[Demonstrations | None, Demonstrations | None]:
    """The episodes to learn from, and some of those that are left."""
    if (reads := find_method(method).reads) == "nothing":
        if request.demos is not None or request.num_demos is not None:
            raise InputError(f"{method} learns from the task's reward, and takes no demonstrations.")
        return None, None
    if request.demos is None and task not in bundled_demos():
        raise InputError(f"{task} has no bundled demonstrations. Give your own with --demos=PATH.")
    whole = load_demos(task if request.demos is None else request.demos)
    if reads == "states":  # The actions go no further than this line.
        whole = dataclasses.replace(whole, actions=None, discrete=False)
    whole = fit_to_task(whole, task, spec)
    count = (
        request.num_demos if request.num_demos is not None else 1 if request.demos is None else whole.episodes
    )
    check_range(f"num_demos, for {whole.source},", count, 1, whole.episodes)
    if count == whole.episodes:
        return whole, None
    return whole.select(list(range(count))), whole.select(list(range(count, whole.episodes)[:_HELD_OUT]))


def _for_demos(settings: Settings, demos: Demonstrations | None) -> Settings:
    """Critics cannot learn from steps whose actions are neither known nor inferred."""
    if demos is None or demos.actions is not None or hasattr(settings.agent, "inverse"):
        return settings
    return dataclasses.replace(settings, loop=dataclasses.replace(settings.loop, demo_share=0.0))
