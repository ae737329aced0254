"""Say what a file or folder of demonstrations holds, and which methods and tasks fit it."""

import dataclasses

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, define_demo_flags, demo_options, one_argument

USAGE = "jaxgac inspect PATH [flags]"


def define(values: flags.FlagValues) -> None:
    define_demo_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    found = jaxgac.inspect_demos(one_argument(arguments, "the demonstrations"), **demo_options(values))
    return Output(dataclasses.asdict(found), str(found))
