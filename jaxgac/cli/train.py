"""Train a method on a task, or resume a run.

With the --out of an earlier run, that run resumes with its own settings, and a larger --steps extends it.
"""

from typing import Any

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, assignments, no_arguments, return_line

USAGE = "jaxgac train [flags]"

_FLAGS = (
    (
        flags.DEFINE_string,
        "task",
        "walker_walk (the default), walker_stand, cartpole_swingup or cheetah_run.",
    ),
    (flags.DEFINE_string, "method", "gac (the default) imitates; sac learns from the task's reward."),
    (flags.DEFINE_string, "preset", "fast (the default), paper, or a TOML file."),
    (flags.DEFINE_string, "demos", "A demonstration file. Default: the task's bundled demonstrations."),
    (flags.DEFINE_integer, "num_demos", "Use the first N episodes. Default: one bundled, or all of --demos."),
    (flags.DEFINE_integer, "steps", "The run's total of environment steps. Default: by task and preset."),
    (flags.DEFINE_integer, "seed", "Default: 0."),
    (
        flags.DEFINE_string,
        "backend",
        "Physics: auto (the default: native on a CPU, else mjx), mjx or native.",
    ),
    (flags.DEFINE_string, "out", "The run's folder. Default: a new one under runs/."),
)


def define(values: flags.FlagValues) -> None:
    for define_flag, name, text in _FLAGS:
        define_flag(name, None, text, flag_values=values)
    text = "KEY=VALUE replaces a setting of the preset, as in --set=reward.estimator=td. Repeatable."
    flags.DEFINE_multi_string("set", [], text, flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    no_arguments(arguments)
    overrides = assignments("set", values.set)
    request: dict[str, Any] = {name: values[name].value for _, name, _ in _FLAGS}
    result = jaxgac.train(**request, overrides=overrides).result
    assert result is not None
    level = "" if result["demo_return"] is None else f" (demonstrations: {result['demo_return']:.1f})"
    return Output(
        result,
        f"{return_line(result)}{level}\n"
        f"{result['env_steps']:,} steps in {result['seconds']:.0f} s, saved in {result['run']}",
    )
