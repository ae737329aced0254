"""Reads presets and `--set` overrides into checked settings.

Settings travel as flat dicts with dotted keys, such as `{"agent.discount": 0.99}`, until they are checked.
"""

import dataclasses
import functools
import os
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pydantic

from jaxgac.errors import InputError, check_name
from jaxgac.training.settings import Settings

PRESETS = ("fast", "paper")
_BUILT_IN = Path(__file__).parents[1] / "configs"
Flat = dict[str, Any]


class Preset(NamedTuple):
    values: Flat  # Every setting.
    steps: dict[str, int]  # Default run lengths by task, and under "default".


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def read_preset(preset: str | os.PathLike) -> Preset:
    """Reads a built-in preset or a TOML file, on top of the preset that its `base` names (`fast` if none)."""
    path = _BUILT_IN / f"{preset}.toml" if preset in PRESETS else Path(preset).expanduser()
    if not path.suffix and not path.is_file():
        check_name("preset", str(preset), PRESETS)
    try:
        tree = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the preset {preset}: {error}") from error
    base, steps = tree.pop("base", "fast"), tree.pop("steps", {})
    check_name("base preset", base, PRESETS)
    below = Preset({}, {}) if preset == "fast" else read_preset(base)
    steps = steps if isinstance(steps, dict) else {"default": steps}
    return Preset(below.values | flatten(tree), steps if "default" in steps else below.steps | steps)


@functools.cache
def _checker() -> pydantic.TypeAdapter[Settings]:
    return pydantic.TypeAdapter(Settings)


def _types(cls: Any) -> dict[str, Any]:
    return {
        field.name: _types(field.type) if dataclasses.is_dataclass(field.type) else field.type
        for field in dataclasses.fields(cls)
    }


def check_settings(values: Flat) -> Settings:
    """Checks every name, type and range. Values may be text, as they are on the command line."""
    types = flatten(_types(Settings))
    tree: dict[str, Any] = {}
    for name, value in values.items():
        check_name("setting", name, types)
        *sections, leaf = name.split(".")
        functools.reduce(lambda node, section: node.setdefault(section, {}), sections, tree)[leaf] = value
    try:
        settings = _checker().validate_python(tree)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        name = ".".join(map(str, error["loc"]))
        if error["type"] == "literal_error":
            check_name(name, values[name], typing.get_args(types[name]))
        raise InputError(f"The setting {name} cannot be {values.get(name)!r}. {error['msg']}.") from None
    if settings.loop.replay_size < settings.loop.random_steps:
        raise InputError(
            f"loop.replay_size ({settings.loop.replay_size}) must be at least "
            f"loop.random_steps ({settings.loop.random_steps})."
        )
    return settings


def load_settings(preset: str | os.PathLike = "fast", overrides: Mapping[str, Any] | None = None) -> Settings:
    """Returns a preset's settings, with `overrides` such as `{"reward.estimator": "td"}`."""
    return check_settings(read_preset(preset).values | flatten(overrides or {}))
