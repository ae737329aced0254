"""Train a grid of tasks, methods, seeds and settings, and print one table.

FILE is TOML, with the flags of `train` as keys and settings under [set]. A list is an axis of the grid.
Finished runs are skipped, and broken ones resume.
"""

import dataclasses

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, one_argument
from jaxgac.errors import InputError

USAGE = "jaxgac sweep FILE --out=DIR [flags]"


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, "The folder for all the runs.", flag_values=values)
    flags.DEFINE_integer(
        "workers", None, "The most jobs at once. Default: one a core, or one a GPU.", flag_values=values
    )


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    file = one_argument(arguments, "the sweep's TOML file")
    if not values.out:
        raise InputError("Name a folder for the runs, with --out=DIR.")
    import jax

    jax.config.update(
        "jax_platforms", "cpu"
    )  # This process only checks the grid. Accelerators are the runs'.
    result = jaxgac.sweep(file, values.out, workers=values.workers)
    failed = any(cell.unfinished for cell in result.cells)
    return Output({"cells": list(map(dataclasses.asdict, result.cells))}, str(result), status=int(failed))
