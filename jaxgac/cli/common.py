"""What the commands share."""

from typing import Any, NamedTuple

from absl import flags

from jaxgac.errors import InputError


class Output(NamedTuple):
    data: dict[str, Any]  # For --json.
    text: str
    status: int = 0


def assignments(flag: str, items: list[str]) -> dict[str, str]:
    """Reads repeated KEY=VALUE flags. Where a key comes twice, the later value stands."""
    pairs = [item.partition("=") for item in items]
    for key, sign, _ in pairs:
        if not sign:
            raise InputError(f"--{flag}={key} has no value. Write --{flag}={key}=VALUE.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def no_arguments(arguments: list[str]) -> None:
    if arguments:
        raise InputError(f"Unexpected argument {arguments[0]!r}. Flags are written --name=value; see --help.")


def one_argument(arguments: list[str], what: str = "the folder of a run") -> str:
    if not arguments:
        raise InputError(f"Name {what}; see --help.")
    no_arguments(arguments[1:])
    return arguments[0]


def define_episode_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_integer("episodes", 10, "Episodes to play. Default: 10.", flag_values=values)
    flags.DEFINE_string("task", None, "Play in another task with the same observations.", flag_values=values)
    flags.DEFINE_string("backend", "auto", "Physics: auto (the default), mjx or native.", flag_values=values)
    flags.DEFINE_integer("seed", None, "Seed of the start states. Default: the run's.", flag_values=values)


def define_model_flags(values: flags.FlagValues) -> None:
    text = "rust_bus, keane_wolpin, a TOML file or MODULE:FACTORY."
    flags.DEFINE_string("model", None, text, flag_values=values)
    flags.DEFINE_multi_string("set", [], "discount=VALUE or horizon=VALUE. Repeatable.", flag_values=values)


def return_line(result: dict[str, Any]) -> str:
    episodes = len(result["returns"])
    return (
        f"Return {result['return_mean']:.1f} +- {result['return_std']:.1f} "
        f"over {episodes} episode{'s' * (episodes != 1)}"
    )
