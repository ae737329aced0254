"""Write one HTML page with the curves, learned rewards, settings and timing of runs.

RUN may also be a folder of runs, such as a sweep's. Runs that differ only in their seeds share a curve.
"""

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, define_file_flags

USAGE = "jaxgac report RUN... [flags]"


def define(values: flags.FlagValues) -> None:
    define_file_flags(values, "The page to write. Default: report.html.")
    flags.DEFINE_string("task", None, "A run's MODULE:FACTORY, to play its episodes.", flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    path = jaxgac.report(arguments, values.out or "report.html", task=values.task, overwrite=values.overwrite)
    return Output({"out": str(path)}, f"Saved {path}")
