"""Reads presets and `--set` overrides into checked settings.

Settings travel as flat dicts with dotted keys, such as `{"agent.discount": 0.99}`, until they are checked.
"""

import dataclasses
import functools
import os
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxgac.agents import SACSettings
from jaxgac.envs import PixelSettings
from jaxgac.errors import InputError, check_name
from jaxgac.files import read_toml
from jaxgac.rewards import GACSettings
from jaxgac.rewards.inputs import Names
from jaxgac.training.methods import default_obs, find_method
from jaxgac.training.settings import LoopSettings, Settings
from jaxgac.types import Widths

PRESETS = ("fast", "paper")
_BUILT_IN = Path(__file__).parents[1] / "configs"
Flat = dict[str, Any]


class Preset(NamedTuple):
    values: Flat  # Every setting.
    steps: dict[str, int]  # Default run lengths by task, and under "default".
    own: frozenset[str]  # The settings that do not just come from `fast`.

    def steps_of(self, task: str) -> int:
        """A task may be listed without its version, or its change of dynamics."""
        return self.steps.get(task, self.steps.get(re.split("-v|:", task)[0], self.steps["default"]))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def read_preset(
    preset: str | os.PathLike,
    accelerator: bool = False,
    method: str = "gac",
    obs: str | None = None,
    task: str = "",
) -> Preset:
    """Reads a method's built-in preset, or a TOML file on top of the one that its `base` names (or `fast`).

    With `accelerator`, each file's own `[accelerator]` tables replace its other values.
    """
    if preset in PRESETS and (obs or default_obs(method)) == "pixels":
        return _for_pixels(str(preset), method, task)
    if preset == "fast":
        fast = _stacked(Preset({}, {}, frozenset()), _fast_layers(method, accelerator))
        return _only_of(method, fast._replace(own=frozenset()))
    if preset == "paper":  # It is one setting for all hardware.
        published = [_built_in("paper")] * _on_sac(method) + [
            x.get("paper", {}) for x in _method_files(method)
        ]
        return _only_of(method, _stacked(read_preset("fast", method=method), published))
    if not (path := Path(preset).expanduser()).suffix and not path.is_file():
        check_name("preset", str(preset), PRESETS)
    tree = read_toml(path, "preset")
    base, larger = tree.pop("base", "fast"), tree.pop("accelerator", {})
    if not isinstance(larger, dict):
        raise InputError(f"In the preset {preset}, accelerator must be a table of settings.")
    check_name("base preset", base, PRESETS)
    return _stacked(
        read_preset(base, accelerator, method, obs, task), [tree, larger] if accelerator else [tree]
    )


def _for_pixels(preset: str, method: str, task: str) -> Preset:
    """The method's preset for states, with DrQ-v2 for its agent."""
    find_method(method, "pixels")
    fast = _built_in("pixels")
    paper = fast.pop("paper")
    layers = []
    for layer in (fast, paper)[: 1 + (preset == "paper")]:
        by_task = layer.pop("tasks", {})
        layers += [layer, *(own for start, own in by_task.items() if task.startswith(start))]
    whole = _only_of(
        method, _stacked(read_preset(preset, method=method.replace("drqv2", "sac")), layers), "pixels"
    )
    return whole._replace(own=frozenset()) if preset == "fast" else whole


def _built_in(name: str) -> dict[str, Any]:
    return read_toml(_BUILT_IN / f"{name}.toml", "preset")


def _method_files(method: str) -> list[dict[str, Any]]:
    """A method's own file, after those that it is `like`. GAC and SAC have none."""
    if find_method(method).reward_settings is GACSettings:
        return []
    tree = _built_in(f"methods/{method}")
    return [*_method_files(tree.pop("like")), tree] if "like" in tree else [tree]


def _fast_layers(method: str, accelerator: bool) -> list[dict[str, Any]]:
    fast = _built_in("fast")
    larger = fast.pop("accelerator")
    shared = [fast, *[larger] * accelerator] if _on_sac(method) else [{x: fast[x] for x in ("steps", "loop")}]
    return shared + [{name: x[name] for name in x if name != "paper"} for x in _method_files(method)]


def _on_sac(method: str) -> bool:
    return find_method(method).agent_settings is SACSettings


def _stacked(bottom: Preset, layers: list[dict[str, Any]]) -> Preset:
    values, steps, own = bottom
    for layer in layers:
        lengths = layer.pop("steps", {})
        lengths = lengths if isinstance(lengths, dict) else {"default": lengths}
        values, steps = values | flatten(layer), lengths if "default" in lengths else steps | lengths
        own = own.union(flatten(layer))
    return Preset(values, steps, own)


def _only_of(method: str, preset: Preset, obs: str = "state") -> Preset:
    """Drops the settings that came from a method which this one is only like."""
    values = {name: value for name, value in preset.values.items() if name in _setting_types(method, obs)}
    return Preset(values, preset.steps, preset.own.intersection(values))


def _sections(method: str, obs: str) -> dict[str, Any]:
    parts, pixels = find_method(method, obs), PixelSettings if obs == "pixels" else None
    return {
        "loop": LoopSettings,
        "agent": parts.agent_settings,
        "reward": parts.reward_settings,
        "pixels": pixels,
    }


def _types(cls: Any) -> Any:
    if not dataclasses.is_dataclass(cls):
        return cls
    return {field.name: _types(field.type) for field in dataclasses.fields(cls)}


@functools.cache
def _setting_types(method: str, obs: str) -> Flat:
    return flatten({name: _types(cls) for name, cls in _sections(method, obs).items() if cls})


def flat_settings(settings: Settings) -> Flat:
    return {name: x for name, x in flatten(dataclasses.asdict(settings)).items() if x is not None}


def check_settings(values: Flat, method: str = "gac", obs: str | None = None) -> Settings:
    """Checks every name, type and range. Values may be text, as they are on the command line."""
    import pydantic  # The loop itself must run without it.

    obs = obs or default_obs(method)
    sections, types = _sections(method, obs), _setting_types(method, obs)
    tree: dict[str, Any] = {} if sections["reward"] else {"reward": None}
    for name, value in values.items():
        if name.startswith("pixels.") and obs != "pixels":
            raise InputError(f"The setting {name} needs --obs=pixels.")
        check_name("setting", name, types)
        if types[name] in (Names, Widths):
            value = [
                str(x).strip()
                for x in (value if isinstance(value, list | tuple) else str(value).split(","))
                if x != ""
            ]
        *path, leaf = name.split(".")
        functools.reduce(lambda node, section: node.setdefault(section, {}), path, tree)[leaf] = value
    try:
        settings: Settings = pydantic.TypeAdapter(find_method(method, obs).bind(Settings)).validate_python(
            tree
        )
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        name = ".".join(part for part in error["loc"] if isinstance(part, str))
        if error["type"] == "literal_error":
            check_name(name, values[name], typing.get_args(types[name]))
        raise InputError(f"The setting {name} cannot be {values.get(name)!r}. {error['msg']}.") from None
    if settings.pixels and (settings.loop.normalize or settings.reward.hide):
        raise InputError("loop.normalize and reward.hide are for states, and cannot be used with pixels.")
    for name in ("random_steps", "every"):
        if (size := settings.loop.replay_size) < (needed := getattr(settings.loop, name)):
            raise InputError(f"loop.replay_size ({size}) must be at least loop.{name} ({needed}).")
    if find_method(method).reads == "states" and settings.reward_inputs == "state_action":
        raise InputError(f"{method} never reads actions, so reward.inputs must be state_next or state.")
    return settings


def trusted_settings(values: Flat, method: str = "gac", obs: str = "state") -> Settings:
    """Builds settings without a check, and so without pydantic."""

    def build(cls: Any, name: str) -> Any:
        if isinstance(cls, type) and dataclasses.is_dataclass(cls):
            return cls(**{x.name: build(x.type, f"{name}.{x.name}") for x in dataclasses.fields(cls)})
        return tuple(value) if isinstance(value := values.get(name), list) else value

    return Settings(**{name: build(cls, name) for name, cls in _sections(method, obs).items()})


def load_settings(
    preset: str | os.PathLike = "fast",
    overrides: Mapping[str, Any] | None = None,
    *,
    accelerator: bool = False,
    method: str = "gac",
    obs: str | None = None,
    task: str = "",
) -> Settings:
    """Returns a preset's settings for a method, with `overrides` such as `{"reward.estimator": "td"}`."""
    return check_settings(
        read_preset(preset, accelerator, method, obs, task).values | flatten(overrides or {}), method, obs
    )
