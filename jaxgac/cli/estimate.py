"""Estimate a finite model's reward from a panel of choices.

Without --data, a panel is simulated from the model.
"""

import dataclasses
from collections.abc import Callable

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, assignments, define_model_flags, no_arguments
from jaxgac.errors import InputError

USAGE = "jaxgac estimate --model=NAME [flags]"


_FLAGS: tuple[tuple[Callable, str, object, str], ...] = (
    (flags.DEFINE_string, "data", None, "The panel: a CSV, Parquet or Stata file."),
    (
        flags.DEFINE_string,
        "method",
        "mle",
        "mle (maximum likelihood, the default) or msm (simulated moments).",
    ),
    (flags.DEFINE_bool, "cluster", False, "Cluster standard errors by person."),
    (flags.DEFINE_integer, "people", None, "The size of a simulated panel. Default: by model."),
    (flags.DEFINE_integer, "seed", 0, "Of simulations. Default: 0."),
    (flags.DEFINE_integer, "max_iterations", 5_000, "Of the optimiser. Default: 5000."),
    (flags.DEFINE_string, "out", None, "A folder for the result, with its table as CSV and LaTeX."),
    (flags.DEFINE_bool, "overwrite", False, "Replace an earlier result in that folder."),
)


def define(values: flags.FlagValues) -> None:
    define_model_flags(values)
    for name, text in (("fix", "holds a parameter there"), ("start", "is a start value")):
        flags.DEFINE_multi_string(name, [], f"PARAMETER=VALUE {text}. Repeatable.", flag_values=values)
    for define_flag, name, default, text in _FLAGS:
        define_flag(name, default, text, flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    no_arguments(arguments)
    if not values.model:
        raise InputError("Name a model: --model=rust_bus, keane_wolpin, a TOML file or MODULE:FACTORY.")
    fit = jaxgac.estimate(
        values.model,
        fix=assignments("fix", values.fix),
        start=assignments("start", values.start),
        overrides=assignments("set", values.set),
        **{name: getattr(values, name) for _, name, *_ in _FLAGS},
    )
    return Output(dataclasses.asdict(fit) | {"simulated": fit.data is None}, str(fit))
