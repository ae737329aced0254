"""Measure a run's latest policy, without noise."""

from absl import flags

import jaxgac
from jaxgac.cli.common import Output, define_episode_flags, one_argument, outcome_lines

USAGE = "jaxgac evaluate RUN [flags]"


def define(values: flags.FlagValues) -> None:
    define_episode_flags(values)
    flags.DEFINE_string(
        "demos", None, "Held-out demonstrations, for the learned reward to rank.", flag_values=values
    )
    flags.DEFINE_string(
        "video", None, "An .mp4 or .gif of the first episode and its reward.", flag_values=values
    )
    flags.DEFINE_string(
        "renderer", "raycast", "For the video: raycast, or gl if there is OpenGL.", flag_values=values
    )
    flags.DEFINE_bool("overwrite", False, "Replace the video if it exists.", flag_values=values)


def run(values: flags.FlagValues, arguments: list[str]) -> Output:
    folder = one_argument(arguments)
    trained = jaxgac.load(folder)
    where = {name: getattr(values, name) for name in ("task", "backend", "seed")}
    video = values.video and jaxgac.save_video(
        trained, values.video, **where, renderer=values.renderer, overwrite=values.overwrite
    )
    evaluation = trained.evaluate(values.episodes, **where, demos=values.demos)
    data = evaluation.as_dict() | {"env_steps": trained.env_steps, "run": folder}
    text = outcome_lines(data, f" of {evaluation.task}, with {evaluation.backend} physics")
    return Output(data | {"video": str(video)}, f"{text}\nSaved {video}") if video else Output(data, text)
