"""Predict behaviour under a changed reward, from Bellman scores.

RUN is the --out of `estimate`, or a trained GAC run. Without it, --model is used at its own parameters.
"""

import dataclasses

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, assignments, define_model_flags, no_arguments

USAGE = "jaxgac counterfactual RUN|--model=NAME --change=PARAMETER=DELTA [flags]"


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string(
        "change", [], "PARAMETER=DELTA adds to a parameter. Repeatable.", flag_values=values
    )
    flags.DEFINE_bool("exact", False, "Also solve the changed model. Finite models only.", flag_values=values)
    define_model_flags(values)
    flags.DEFINE_integer(
        "episodes", 64, "For a trained run: episodes to play. Default: 64.", flag_values=values
    )
    flags.DEFINE_string("task", None, "For a trained run: its MODULE:FACTORY, again.", flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    no_arguments(arguments[1:])
    change, overrides = assignments("change", values.change), assignments("set", values.set)
    prediction = jaxgac.counterfactual(
        arguments[0] if arguments else None,
        change,
        model=values.model,
        exact=values.exact,
        overrides=overrides,
        episodes=values.episodes,
        task=values.task,
    )
    data = {name: part for name, part in dataclasses.asdict(prediction).items() if part is not None}
    return Output(data, str(prediction))
