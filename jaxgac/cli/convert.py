"""Save demonstrations, after any choice of episodes, steps and columns, as one .npz file."""

from absl import flags

import jaxgac
from jaxgac.cli.common import (
    Output,
    define_demo_flags,
    define_file_flags,
    demo_options,
    one_argument,
    out_file,
    save_demos,
)

USAGE = "jaxgac convert PATH --out=FILE [flags]"


def define(values: flags.FlagValues) -> None:
    define_file_flags(values, "The .npz file to write.")
    text = "PATH is a pickled replay buffer of GAC's or pytorch_sac's. Only its arrays are built."
    flags.DEFINE_bool("from_pickle", False, text, flag_values=values)
    define_demo_flags(values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    source, path = one_argument(arguments, "the demonstrations"), out_file(values, "FILE.npz")
    from jaxgac.data.pickles import read_pickle

    demos = jaxgac.load_demos(read_pickle(source) if values.from_pickle else source, **demo_options(values))
    output = save_demos(demos, path)
    return output._replace(text="\n".join([*demos.notes, output.text]))
