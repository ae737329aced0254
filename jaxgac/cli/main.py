"""Finds the command, parses its flags, and turns its outcome into output and an exit status.

A command's module has a docstring whose first line is its summary, `USAGE`, `define(flags)` and
`run(flags, arguments) -> Output`. It imports nothing heavy until it runs.
"""

import contextlib
import importlib
import json
import logging
import os
import sys
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from absl import flags

from jaxgac import __version__
from jaxgac.errors import InputError, TrainingError, check_name

COMMANDS = (
    "train",
    "evaluate",
    "record",
    "inspect",
    "convert",
    "sweep",
    "report",
    "export",
    "estimate",
    "counterfactual",
)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except (InputError, flags.Error) as error:
        return _fail(error, 2)
    except (TrainingError, OSError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return 130


def _fail(error: Exception, status: int) -> int:
    print(f"jaxgac: {error}", file=sys.stderr)
    return status


def _module(command: str) -> ModuleType:
    return importlib.import_module(f"jaxgac.cli.{command}")


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in ("--help", "-h", "help"):
        return _show(_overview())
    if argv[0] == "--version":
        return _show(f"jaxgac {__version__}")
    check_name("command", argv[0], COMMANDS)
    command, values = _module(argv[0]), flags.FlagValues()
    command.define(values)
    flags.DEFINE_bool("json", False, "Print the result as one JSON object.", flag_values=values)
    if {"--help", "-h"} & set(argv):
        return _show(_help(command, values))
    arguments = values(argv)[1:]

    _configure_process()
    with _quiet_output():
        output = command.run(values, arguments)
    print(json.dumps(output.data, allow_nan=False) if values.json else output.text)
    return output.status


@contextlib.contextmanager
def _quiet_output() -> Iterator[None]:
    """Sends to standard error what libraries print, from Python or from C++."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _show(text: str) -> int:
    print(text)
    return 0


def _configure_process() -> None:
    logger = logging.getLogger("jaxgac")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)
    # When a save fails, each of Orbax's threads logs a traceback of the error that we report once.
    logging.getLogger("absl").addFilter(lambda record: "raised an exception" not in str(record.msg))
    warnings.filterwarnings("ignore", category=FutureWarning, module="mujoco")  # On MJX's use of NumPy.
    # JAX reads this when it is imported. MJX takes up to half a minute to compile.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxgac"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def _overview() -> str:
    lines = [f"  {name:<16}{str(_module(name).__doc__).splitlines()[0]}" for name in COMMANDS]
    return "\n".join(
        [
            "jaxgac: inverse reinforcement learning with Bellman scores.\n",
            "usage: jaxgac COMMAND [flags]\n",
            *lines,
            "\n`jaxgac COMMAND --help` lists a command's flags.",
        ]
    )


def _help(command: ModuleType, values: flags.FlagValues) -> str:
    entries = {name: values[name].help.split(";\n")[0] for name in values}
    entries["flagfile"] = "Read more flags from a file, one a line."
    lines = [
        textwrap.fill(text, 100, initial_indent=f"  --{name:<15} ", subsequent_indent=" " * 20)
        for name, text in entries.items()
    ]
    return "\n".join([f"usage: {command.USAGE}\n", f"{str(command.__doc__).strip()}\n", *lines])
