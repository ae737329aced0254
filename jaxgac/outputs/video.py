"""One episode as an MP4 or GIF, with the learned reward drawn along it."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from jaxgac.envs import Env
from jaxgac.envs.render import FILM
from jaxgac.envs.vector import Simulator
from jaxgac.errors import InputError
from jaxgac.files import check_new_file, replacing
from jaxgac.plugins import require
from jaxgac.training.evaluation import evaluation_key
from jaxgac.training.run import Run

_SIZE, _STRIP = FILM[::-1], 64
_FRAMES, _RATE = 250, 25  # At most ten seconds.
_INK, _FAINT, _LINE = (40, 44, 52), (205, 210, 218), (31, 111, 180)


def _check_file(file: str | os.PathLike, overwrite: bool) -> Path:
    path = check_new_file(file, overwrite, "--video=FILE.mp4")
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"A video's name must end in .mp4 or .gif, unlike {path}.")
    if path.suffix.lower() == ".mp4":
        for module in ("imageio", "imageio_ffmpeg"):
            require(module, "plots")
    return path


def save_video(
    run: Run,
    path: str | os.PathLike,
    *,
    task: str | None = None,
    backend: str = "auto",
    seed: int | None = None,
    steps: int | None = None,
    renderer: str = "raycast",
    overwrite: bool = False,
) -> Path:
    """Films the first episode of `evaluate`, or its first `steps`. `renderer` is for a MuJoCo model."""
    path, env = _check_file(path, overwrite), run.env(1, task, backend)
    pictures, rows, draw = {}, [], _painter(env.simulator, renderer)
    length = min(steps or env.spec.episode_length, env.spec.episode_length)
    for index, (state, step) in enumerate(_episode(run, env, run.start_seed(seed), length)):
        rows.append(step)
        if index % -(-length // _FRAMES) == 0:
            picture = Image.fromarray(np.asarray(draw(state.physics), np.uint8)) if draw else _bars(run, step)
            pictures[index] = ImageOps.pad(picture.convert("RGB"), _SIZE, color="white")
    if run.learner.reward:
        inputs = (
            np.concatenate([getattr(x, name) for x in rows])
            for name in ("observation", "action", "next_observation")
        )
        label, values = "learned reward", np.asarray(run.reward(*inputs))
    else:
        label, values = "task reward", np.concatenate([step.reward for step in rows])
    frames = [_with_trace(picture, values, index, label) for index, picture in pictures.items()]

    with replacing(path) as file:
        if path.suffix.lower() == ".gif":
            frames[0].save(
                file, "GIF", save_all=True, append_images=frames[1:], duration=1000 // _RATE, loop=0
            )
        else:
            # Otherwise imageio forks to start ffmpeg, which can hang a process that has JAX's threads.
            os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")
            require("imageio.v3", "plots").imwrite(
                file, np.array(frames), extension=".mp4", plugin="FFMPEG", fps=_RATE
            )
    return path


def _painter(simulator: Simulator, renderer: str) -> Callable[[Any], Any] | None:
    if simulator.draw or not (simulator.view and (pose := simulator.pose)):
        return simulator.draw
    render = simulator.view.renderer(renderer, *FILM)
    return jax.jit(lambda physics: render(pose(physics)[0]).transpose(1, 2, 0))


def _episode(run: Run, env: Env, seed: int, length: int) -> Iterator[tuple[Any, Any]]:
    state = env.reset(evaluation_key(seed))
    for _ in range(length):
        state, step = env.advance(state, run.policy(state.observation))
        yield state, (step := jax.device_get(step))
        if step.terminated[0] or step.truncated[0]:
            return


def _bars(run: Run, step: Any) -> Image.Image:
    """For a task that has no picture."""
    picture = Image.new("RGB", _SIZE, "white")
    values = np.asarray(run.model.normalizer(step.next_observation[0]))
    pen, width, middle = ImageDraw.Draw(picture), _SIZE[0] / len(values), _SIZE[1] / 2
    for index, value in enumerate(values.clip(-3, 3)):
        top, bottom = sorted((middle, middle - value * middle / 3.5))
        pen.rectangle((width * (index + 0.1), top, width * (index + 0.9), bottom), _LINE)
    pen.text((6, 4), "observation, standardised", _INK)
    return picture


def _with_trace(picture: Image.Image, values: np.ndarray, index: int, label: str) -> Image.Image:
    frame = Image.new("RGB", (_SIZE[0], _SIZE[1] + _STRIP), "white")
    frame.paste(picture)
    pen, low, high = ImageDraw.Draw(frame), min(values.min(), 0), max(values.max(), 1)
    x = np.linspace(6, _SIZE[0] - 6, len(values))
    y = frame.height - 5 - (values - low) / (high - low) * (_STRIP - 24)
    points = list(zip(x.tolist(), y.tolist(), strict=True))
    pen.line(points, _FAINT)
    pen.line(points[: index + 1], _LINE)
    pen.circle(points[index], 3, _LINE)
    pen.text((6, _SIZE[1] + 3), f"step {index + 1}    {label} {values[index]:.2f}", _INK)
    return frame
