"""Train a method on a task, or resume a run.

With the --out of an earlier run, that run resumes with its own settings, and a larger --steps extends it.
"""

import dataclasses
import json
import logging
from collections.abc import Callable
from typing import Any

from absl import flags

import jaxgac
from jaxgac.cli.common import (
    Output,
    assignments,
    define_demo_flags,
    demo_options,
    no_arguments,
    outcome_lines,
)
from jaxgac.errors import InputError

USAGE = "jaxgac train [flags]"

_FLAGS: tuple[tuple[Callable, str, str], ...] = (
    (
        flags.DEFINE_string,
        "task",
        "walker_walk (the default), another of dm_control's such as cheetah_run or cheetah_run:slippery, "
        "a Gym task such as Hopper-v5 or Hopper-v2, gymnasium/ID, brax/NAME or MODULE:FACTORY.",
    ),
    (
        flags.DEFINE_string,
        "method",
        "gac (the default), airl, gcl, dac, gail or bc imitate; opolo, dacfo, gaifo or bco do so without "
        "actions; sac and drqv2 learn from the task's reward, or from --reward.",
    ),
    (flags.DEFINE_string, "obs", "state (the default) or pixels, which drqv2 implies."),
    (flags.DEFINE_string, "preset", "fast (the default), paper, or a TOML file."),
    (flags.DEFINE_string, "demos", "A file or folder of demonstrations. Default: the task's bundled ones."),
    (flags.DEFINE_integer, "num_demos", "Use the first N episodes. Default: all, but of bundled states one."),
    (flags.DEFINE_string, "reward", "For sac or drqv2: a run whose learned reward replaces the task's."),
    (flags.DEFINE_integer, "steps", "The run's total of environment steps. Default: by task and preset."),
    (flags.DEFINE_integer, "seed", "Default: 0."),
    (
        flags.DEFINE_string,
        "backend",
        "Physics: auto (the default: whichever is quicker here), mjx or native.",
    ),
    (flags.DEFINE_string, "out", "The run's folder. Default: a new one under runs/."),
)
_LAUNCH_FLAGS: tuple[tuple[Callable, str, str], ...] = (
    (flags.DEFINE_list, "seeds", "Several seeds, such as 0,1,2, in one program. They go in --out/seed-N."),
    (flags.DEFINE_string, "coordinator", "For several hosts: HOST:PORT of the first, or auto in a cluster."),
    (flags.DEFINE_integer, "processes", "For several hosts: how many processes there are."),
    (flags.DEFINE_integer, "process_id", "For several hosts: this one's number, from 0."),
)


def define(values: flags.FlagValues) -> None:
    for define_flag, name, text in _FLAGS:
        define_flag(name, None, text, flag_values=values)
    text = "KEY=VALUE replaces a setting of the preset, as in --set=reward.estimator=td. Repeatable."
    flags.DEFINE_multi_string("set", [], text, flag_values=values)
    define_demo_flags(values)
    for define_flag, name, text in _LAUNCH_FLAGS:
        define_flag(name, None, text, flag_values=values)
    flags.DEFINE_bool("dry_run", False, "Check the request and print its settings.", flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    no_arguments(arguments)
    request: dict[str, Any] = {name: values[name].value for _, name, _ in _FLAGS}
    request["overrides"] = assignments("set", values.set)
    if not values.coordinator and (values.processes, values.process_id) != (None, None):
        raise InputError("--processes and --process_id need --coordinator.")
    if values.seeds is not None and not (values.out and all(seed.isdecimal() for seed in values.seeds)):
        raise InputError("Write --seeds as whole numbers, such as --seeds=0,1,2, and give --out.")
    from jaxgac.training import devices, trainer

    if options := demo_options(values):
        if values.demos is None:
            raise InputError(
                f"--{next(iter(options))} needs --demos: a path, or a task's name for its bundled ones."
            )
        request["demos"] = jaxgac.load_demos(values.demos, **options)
    if values.dry_run:
        config = dataclasses.asdict(trainer.dry_run(**request))
        return Output(config, json.dumps(config, indent=2))
    if values.coordinator:
        devices.join_hosts(values.coordinator, values.processes, values.process_id)
        logging.getLogger("jaxgac").setLevel(logging.INFO if devices.is_lead() else logging.ERROR)
    if values.seeds is None:
        return _output(trainer.train(**request).result)
    outputs = [_output(run.result) for run in trainer.train_seeds(list(map(int, values.seeds)), **request)]
    return Output({"runs": [output.data for output in outputs]}, "\n".join(output.text for output in outputs))


def _output(result: dict[str, Any] | None) -> Output:
    assert result is not None
    level = "" if result["demo_return"] is None else f" (demonstrations: {result['demo_return']:.1f})"
    return Output(
        result,
        f"{outcome_lines(result, level)}\n"
        f"{result['env_steps']:,} steps in {result['seconds']:.0f} s, saved in {result['run']}",
    )
