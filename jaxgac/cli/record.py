"""Save episodes of a run's latest policy as a demonstration file."""

from absl import flags

import jaxgac
from jaxgac.cli.common import (
    Output,
    define_episode_flags,
    define_file_flags,
    one_argument,
    out_file,
    save_demos,
)

USAGE = "jaxgac record RUN --out=FILE [flags]"


def define(values: flags.FlagValues) -> None:
    define_file_flags(values, "The .npz file to write.")
    define_episode_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    folder, path = one_argument(arguments), out_file(values, "FILE.npz")
    demos = jaxgac.load(folder).record(
        values.episodes, task=values.task, backend=values.backend, seed=values.seed
    )
    return save_demos(demos, path)
