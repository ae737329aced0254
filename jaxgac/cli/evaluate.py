"""Measure the return of a run's latest policy, without noise."""

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, define_episode_flags, one_argument, return_line

USAGE = "jaxgac evaluate RUN [flags]"


def define(values: flags.FlagValues) -> None:
    define_episode_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    folder = one_argument(arguments)
    trained = jaxgac.load(folder)
    evaluation = trained.evaluate(values.episodes, task=values.task, backend=values.backend, seed=values.seed)
    data = evaluation.as_dict() | {"env_steps": trained.env_steps, "run": folder}
    return Output(data, f"{return_line(data)} of {evaluation.task}, with {evaluation.backend} physics")
