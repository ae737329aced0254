"""What the commands share."""

from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from jaxgac.errors import InputError
from jaxgac.files import check_new_file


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


def define_file_flags(values: flags.FlagValues, text: str) -> None:
    flags.DEFINE_string("out", None, text, flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace what is there.", flag_values=values)


def out_file(values: flags.FlagValues, example: str) -> Path:
    if not values.out:
        raise InputError(f"Name the file to write, with --out={example}.")
    return check_new_file(values.out, values.overwrite, f"--out={example}")


def define_episode_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_integer("episodes", 10, "Episodes to play. Default: 10.", flag_values=values)
    flags.DEFINE_string(
        "task",
        None,
        "Another task with the same observations, or the run's MODULE:FACTORY.",
        flag_values=values,
    )
    flags.DEFINE_string("backend", "auto", "Physics: auto (the default), mjx or native.", flag_values=values)
    flags.DEFINE_integer("seed", None, "Seed of the start states. Default: the run's.", flag_values=values)


def define_model_flags(values: flags.FlagValues) -> None:
    text = "rust_bus, keane_wolpin, a TOML file or MODULE:FACTORY."
    flags.DEFINE_string("model", None, text, flag_values=values)
    flags.DEFINE_multi_string("set", [], "discount=VALUE or horizon=VALUE. Repeatable.", flag_values=values)


def define_demo_flags(values: flags.FlagValues) -> None:
    for name, text in (
        ("episodes", "The demonstrations' episodes to keep, numbered from 0, such as 0-4,7."),
        ("exclude", "The episodes to leave out."),
        (
            "trim",
            "The steps to keep of each episode, as FIRST:END. 10:-5 drops the first ten and the last five.",
        ),
    ):
        flags.DEFINE_string(name, None, text, flag_values=values)
    text = "ROLE=A,B,C: the entries of obs or action in the task's order, or a table's columns. Repeatable."
    flags.DEFINE_multi_string("columns", [], text, flag_values=values)
    flags.DEFINE_integer(
        "episode_length", None, "The time limit, for a file without timeouts.", flag_values=values
    )


def demo_options(values: flags.FlagValues) -> dict[str, Any]:
    """The arguments of `load_demos` that were given."""
    options = {name: values[name].value for name in ("episodes", "exclude", "trim", "episode_length")}
    options["columns"] = assignments("columns", values.columns) or None
    return {name: value for name, value in options.items() if value is not None}


def outcome_lines(result: dict[str, Any], after_return: str) -> str:
    lines = []
    if result["returns"] is not None:
        episodes = f"{len(result['returns'])} episode{'s' * (len(result['returns']) != 1)}"
        lines.append(
            f"Return {result['return_mean']:.1f} +- {result['return_std']:.1f} over {episodes}{after_return}"
        )
    if "success_rate" in result:
        lines.append(f"Success in {result['success_rate']:.0%} of the episodes")
    if "state_distance" in result:
        near, far = result["state_distance"], result["random_state_distance"]
        lines.append(f"Distance from the demonstrations' states: {near:.3f} (random actions: {far:.3f})")
    if "reward_ranking" in result:
        which = "held-out demonstration" if result["held_out"] else "demonstration (none was held out)"
        lines.append(
            f"The reward ranks a {which} over a random episode in {result['reward_ranking']:.0%} of pairs"
        )
    return "\n".join(lines)


def save_demos(demos: Any, path: Path) -> Output:
    demos.save(path)
    data = {name: getattr(demos, name) for name in ("episodes", "transitions", "return_mean")}
    level = "" if demos.return_mean is None else f" with a mean return of {demos.return_mean:.1f}"
    return Output({"out": str(path)} | data, f"Saved {demos.episodes} episodes{level} in {path}")
