"""Write a run's policy and reward in files that `jax.export` loads without jaxgac."""

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, define_file_flags, one_argument
from jaxgac.errors import InputError

USAGE = "jaxgac export RUN --out=DIR [flags]"


def define(values: flags.FlagValues) -> None:
    define_file_flags(values, "The folder to write.")


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    folder = one_argument(arguments)
    if not values.out:
        raise InputError("Name the folder to write, with --out=DIR.")
    description = jaxgac.export(jaxgac.load(folder), values.out, overwrite=values.overwrite)
    files = [description[name]["file"] for name in ("policy", "reward") if name in description]
    return Output(
        description | {"out": values.out}, f"Saved {', '.join(files)} and export.json in {values.out}"
    )
