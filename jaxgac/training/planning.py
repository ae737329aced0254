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
from jaxgac.envs.pixels import with_pixels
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
from jaxgac.training.demonstrations import fit
from jaxgac.training.devices import Hardware
from jaxgac.training.folder import holds_run
from jaxgac.training.memory import check_run_fits
from jaxgac.training.methods import WITHOUT_ACTIONS, default_obs, describe_network, find_method, make_learner
from jaxgac.training.presets import PRESETS, Flat, check_settings, flat_settings, flatten, read_preset
from jaxgac.training.run import Run
from jaxgac.training.settings import Settings
from jaxgac.training.transfer import FrozenReward
from jaxgac.types import EnvSpec

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "mujoco", "dm-control", "numpy")
_POSES = "qpos", "next_qpos"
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
    obs: str | None = None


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
    if not (folder and holds_run(folder)):
        return _new(request, hardware)
    config = (plan := _resumed(request, folder)).config
    learner = make_learner(config.method, config.settings, config.spec, request.reward_network)
    check_run_fits(config.settings, learner, hardware)
    return plan


def _new(request: Request, hardware: Hardware) -> Plan:
    """Checks a request for a new run and fills in its defaults. Nothing is compiled."""
    task = "walker_walk" if request.task is None else request.task
    method = "gac" if request.method is None else request.method
    preset_name = "fast" if request.preset is None else request.preset
    obs = default_obs(method) if request.obs is None else request.obs
    parts = find_method(method, obs)
    if not isinstance(task, str):
        raise InputError(
            "Name the task as MODULE:FACTORY, such as __main__:make_task, so that the run can record it."
        )
    backend = "auto" if request.backend is None else request.backend
    simulator = make_simulator(task, backend)
    if request.reward is not None and parts.reads != "nothing":
        raise InputError(
            f"{method} learns from demonstrations. To learn from a run's reward, "
            f"add --method={'drqv2' if obs == 'pixels' else 'sac'}."
        )
    if parts.reads == "nothing" and request.reward is None and not simulator.has_reward:
        raise InputError(f"{method} learns from the task's reward, and {task} has none.")
    # Hundreds of environments are no cheaper than a few where the host steps them one by one.
    hardware = dataclasses.replace(hardware, platform="cpu") if simulator.on_host else hardware
    preset = read_preset(preset_name, hardware.accelerator, method, obs, task)
    settings = _sized(preset.values, request.overrides, hardware, method, obs)
    if backend == "auto" and simulator.backend == "native":
        backend = quicker_backend(settings.loop.num_envs, hardware.platform)
        simulator = simulator if backend == "native" else make_simulator(task, backend)
    simulator = with_pixels(task, simulator, settings.pixels) if settings.pixels else simulator
    spec = simulator.spec
    steps = preset.steps_of(task) if request.steps is None else request.steps
    seed = 0 if request.seed is None else request.seed
    check_range("steps", steps, 1, MAX_STEPS)
    check_range("seed", seed, 0, MAX_SEED)

    if request.reward_network is not None and not parts.make_reward:
        raise InputError(f"{method} learns no reward, and takes no network for one.")
    check_run_fits(settings, make_learner(method, settings, spec, request.reward_network), hardware)

    (given, held_out), summary = _requested_demos(request, task, method, obs, spec), None
    held_out = None if simulator.has_reward else held_out
    demos, held_out = (x and fit(x, task, simulator, settings.pixels) for x in (given, held_out))
    if given and demos:
        reads_actions = parts.reads == "actions" or settings.reward_inputs == "state_action"
        if demos.actions is None and reads_actions:
            raise InputError(
                f"{demos.source} has no actions, which {method} needs. "
                f"These methods learn from states alone: {', '.join(WITHOUT_ACTIONS)}."
            )
        summary = DemoSummary(
            demos.source,
            demos.episodes,
            demos.return_mean,
            demos.sha256(),
            given.sha256(*_POSES) if spec.image else None,
        )
    frozen = (
        None if request.reward is None else FrozenReward.open(request.reward, task, spec, settings.pixels)
    )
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
    return Plan(config, demos, held_out, request.reward_network, frozen)


def _resumed(request: Request, folder: Path) -> Plan:
    """Returns an earlier run's config with the requested steps, and refuses any other change by name."""
    config = read_config(folder)
    obs, pixels = config.settings.obs, config.settings.pixels
    for name, was in {"method": config.method, "obs": obs}.items():  # Settings would have other names.
        if (now := getattr(request, name)) not in (None, was):
            raise InputError(_refusal(folder, [f"{name} was {was!r}, not {now!r}"]))
    if runs_own_code(config.task) and request.task is None:
        raise InputError(name_again(config.task))
    demos = load_demos(folder / DEMOS_FILE) if config.demos else None
    if demos and config.demos and demos.sha256() != config.demos.sha256:
        raise InputError(f"{folder / DEMOS_FILE} has changed since the run began. Put the original back.")

    stored, method = flat_settings(config.settings), config.method
    # A built-in preset is known by its name, and a file by what it sets, because a release may tune `fast`.
    from_file, values = request.preset is not None and request.preset not in PRESETS, stored
    if request.preset is not None and from_file:
        preset = read_preset(request.preset, config.hardware.accelerator, method, obs, config.task)
        sized = flat_settings(_sized(preset.values, request.overrides, config.hardware, method, obs))
        values = stored | {name: sized[name] for name in preset.own}
    settings = check_settings(values | flatten(request.overrides or {}), method, obs)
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
    elif given := _requested_demos(request, config.task, config.method, obs, config.spec)[0]:
        kept = config.demos
        assert kept
        if given.sha256(*_POSES * bool(pixels)) != (kept.given_sha256 or kept.sha256):
            changes.append(f"demos held other data ({kept.episodes} episodes of {kept.source})")
    frozen = (
        FrozenReward.open(folder / REWARD_FOLDER, config.task, config.spec, pixels) if config.reward else None
    )
    if frozen and config.reward and frozen.summary().sha256 != config.reward.sha256:
        raise InputError(f"{folder / REWARD_FOLDER} has changed since the run began. Put the original back.")
    if request.reward is not None:
        other = FrozenReward.open(request.reward, config.task, config.spec, pixels).summary()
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


def _sized(
    values: Flat, overrides: Mapping[str, Any] | None, hardware: Hardware, method: str, obs: str
) -> Settings:
    """Rounds a preset's environments up so that all devices get as many, and its updates along with them."""
    asked = flatten(overrides or {})
    loop = (settings := check_settings(values | asked, method, obs)).loop
    if "loop.num_envs" not in asked:
        num_envs = -(-loop.num_envs // hardware.devices) * hardware.devices
        # Rounds of updates come no oftener than the environments step together.
        growth = max(settings.stride * num_envs / loop.num_envs, loop.every) / max(
            settings.stride, loop.every
        )
        values = values | {"loop.num_envs": num_envs, "loop.updates": round(loop.updates * growth)}
    return check_settings(values | asked, method, obs)


def _requested_demos(
    request: Request, task: str, method: str, obs: str, spec: EnvSpec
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
    whole = fit_to_task(whole, task, spec) if obs == "state" else whole
    usual = 1 if request.demos is None and obs == "state" else whole.episodes
    count = usual if request.num_demos is None else request.num_demos
    check_range(f"num_demos, for {whole.source},", count, 1, whole.episodes)
    if count == whole.episodes:
        return whole, None
    return whole.select(list(range(count))), whole.select(list(range(count, whole.episodes)[:_HELD_OUT]))


def _for_demos(settings: Settings, demos: Demonstrations | None) -> Settings:
    """Critics cannot learn from steps whose actions are neither known nor inferred."""
    if demos is None or demos.actions is not None or hasattr(settings.agent, "inverse"):
        return settings
    return dataclasses.replace(settings, loop=dataclasses.replace(settings.loop, demo_share=0.0))
