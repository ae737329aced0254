"""Reads presets and `--set` overrides into checked settings.

Settings travel as flat dicts with dotted keys, such as `{"agent.discount": 0.99}`, until they are checked.
"""

import dataclasses
import functools
import os
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxgac.errors import InputError, check_name
from jaxgac.files import read_toml
from jaxgac.rewards.inputs import Names
from jaxgac.training.settings import Settings

PRESETS = ("fast", "paper")
_BUILT_IN = Path(__file__).parents[1] / "configs"
Flat = dict[str, Any]


class Preset(NamedTuple):
    values: Flat  # Every setting.
    steps: dict[str, int]  # Default run lengths by task, and under "default".
    own: frozenset[str]  # The settings that do not just come from `fast`.


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def read_preset(preset: str | os.PathLike, accelerator: bool = False) -> Preset:
    """Reads a built-in preset or a TOML file, on top of the preset that its `base` names (`fast` if none).

    With `accelerator`, each file's own `[accelerator]` tables replace its other values.
    """
    path = _BUILT_IN / f"{preset}.toml" if preset in PRESETS else Path(preset).expanduser()
    if not path.suffix and not path.is_file():
        check_name("preset", str(preset), PRESETS)
    tree = read_toml(path, "preset")
    base, larger = tree.pop("base", "fast"), tree.pop("accelerator", {})
    if not isinstance(larger, dict):
        raise InputError(f"In the preset {preset}, accelerator must be a table of settings.")
    check_name("base preset", base, PRESETS)
    # `paper` is one setting for all hardware.
    bottom = Preset({}, {}, frozenset())
    values, steps, own = bottom if preset == "fast" else read_preset(base, accelerator and preset != "paper")
    for layer in (tree, larger) if accelerator else (tree,):
        lengths = layer.pop("steps", {})
        lengths = lengths if isinstance(lengths, dict) else {"default": lengths}
        values, steps = values | flatten(layer), lengths if "default" in lengths else steps | lengths
        own = own if preset == "fast" else own.union(flatten(layer))
    return Preset(values, steps, own)


def _types(cls: Any) -> dict[str, Any]:
    return {
        field.name: _types(field.type) if dataclasses.is_dataclass(field.type) else field.type
        for field in dataclasses.fields(cls)
    }


def check_settings(values: Flat) -> Settings:
    """Checks every name, type and range. Values may be text, as they are on the command line."""
    import pydantic  # The loop itself must run without it.

    types = flatten(_types(Settings))
    tree: dict[str, Any] = {}
    for name, value in values.items():
        check_name("setting", name, types)
        if types[name] == Names:
            value = [
                str(x).strip()
                for x in (value if isinstance(value, list | tuple) else str(value).split(","))
                if x != ""
            ]
        *sections, leaf = name.split(".")
        functools.reduce(lambda node, section: node.setdefault(section, {}), sections, tree)[leaf] = value
    try:
        settings = pydantic.TypeAdapter(Settings).validate_python(tree)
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


def trusted_settings(values: Flat, cls: Any = Settings, prefix: str = "") -> Any:
    """Builds settings without a check, and so without pydantic."""
    return cls(
        **{
            field.name: trusted_settings(values, field.type, f"{prefix}{field.name}.")
            if dataclasses.is_dataclass(field.type)
            else tuple(value)
            if isinstance(value := values[prefix + field.name], list)
            else value
            for field in dataclasses.fields(cls)
        }
    )


def load_settings(
    preset: str | os.PathLike = "fast",
    overrides: Mapping[str, Any] | None = None,
    *,
    accelerator: bool = False,
) -> Settings:
    """Returns a preset's settings, with `overrides` such as `{"reward.estimator": "td"}`."""
    return check_settings(read_preset(preset, accelerator).values | flatten(overrides or {}))
