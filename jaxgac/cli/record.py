"""Save episodes of a run's latest policy as a demonstration file."""

from pathlib import Path

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, define_episode_flags, one_argument
from jaxgac.errors import InputError

USAGE = "jaxgac record RUN --out=FILE [flags]"


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The .npz file to write.", flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace the file if it exists.", flag_values=values)
    define_episode_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    folder = one_argument(arguments)
    if not values.out:
        raise InputError("Name the file to write, with --out=FILE.npz.")
    path = Path(values.out).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the file to write, with --out=FILE.npz.")
    if path.exists() and not values.overwrite:
        raise InputError(f"{path} exists. Choose another --out, or add --overwrite.")
    demos = jaxgac.load(folder).record(
        values.episodes, task=values.task, backend=values.backend, seed=values.seed
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    demos.save(path)
    data = {
        "out": str(path),
        "episodes": demos.episodes,
        "transitions": demos.transitions,
        "return_mean": demos.return_mean,
    }
    return Output(
        data, f"Saved {demos.episodes} episodes with a mean return of {demos.return_mean:.1f} in {path}"
    )
