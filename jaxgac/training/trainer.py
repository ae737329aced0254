"""`train`: works out what is asked for and where, and hands the unfinished runs to the driver."""

import contextlib
import errno
import itertools
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from jaxgac.data.loading import DemoSource
from jaxgac.errors import InputError, TrainingError
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.config import Config
from jaxgac.training.devices import find_hardware, is_lead, wait_for_hosts
from jaxgac.training.driver import drive
from jaxgac.training.folder import fresh_folder, locked
from jaxgac.training.journal import Journal
from jaxgac.training.planning import Request, plan_run
from jaxgac.training.run import Run, load, read_result


def train(
    task: str | None = None,
    method: str | None = None,
    *,
    preset: str | os.PathLike | None = None,
    demos: DemoSource | None = None,
    num_demos: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    backend: str | None = None,
    out: str | os.PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    reward_network: Any = None,
    reward: str | os.PathLike | Run | None = None,
    obs: str | None = None,
    progress: bool = True,
) -> Run:
    """Trains a method on a task, or resumes the run in `out`.

    An argument that is left out takes its default in a new run, and its earlier value in a resumed one.

    Args:
        task: a built-in task (`walker_walk` by default), `gymnasium/ID`, `brax/NAME` or `MODULE:FACTORY`.
        method: `gac` (the default), `airl`, `gcl`, `dac`, `gail` and `bc` imitate demonstrations; `opolo`,
            `dacfo`, `gaifo` and `bco` do so without their actions; `sac` and `drqv2` learn from a reward.
        preset: `fast` (the default), `paper`, or a TOML file.
        demos: anything that `load_demos` reads. By default, the task's bundled demonstrations.
        num_demos: how many episodes to use, from the first. By default all, but of bundled states one.
        steps: the run's total of environment steps. More than an earlier run took extends it.
        seed: 0 by default.
        backend: `auto` (the default), `mjx` or `native`.
        out: the run's folder. By default, a new one under `runs/`.
        overrides: settings that replace the preset's, such as `{"reward.estimator": "td"}`.
        reward_network: your own Flax module, from the reward's inputs to one logit.
        reward: for `sac` or `drqv2`, a run or its folder. The agent learns from that run's reward, frozen.
        obs: `state` (the default) or `pixels`, which `drqv2` implies.
        progress: whether to draw a progress bar on standard error.

    Raises:
        InputError: before anything is compiled or written, if the request cannot be met.
        TrainingError: if learning diverges or a checkpoint cannot be saved.
    """
    request = Request(
        task, method, preset, demos, num_demos, steps, seed, backend, overrides, reward_network, reward, obs
    )
    return _train([request], None if out is None else [Path(out).expanduser()], progress)[0]


def train_seeds(
    seeds: Sequence[int], out: str | os.PathLike, *, progress: bool = True, **arguments: Any
) -> list[Run]:
    """Trains one run for each seed, in `out/seed-N`, all in one compiled program under `vmap`.

    It takes the other arguments of `train`. Each run is an ordinary one, which can also be resumed alone.
    """
    if not seeds or len(set(seeds)) < len(seeds) or arguments.get("seed") is not None:
        raise InputError("Give seeds as a list without repeats, and no seed beside it.")
    requests = [Request(**arguments)._replace(seed=seed) for seed in seeds]
    return _train(requests, [Path(out).expanduser() / f"seed-{seed}" for seed in seeds], progress)


def dry_run(out: str | os.PathLike | None = None, **arguments: Any) -> Config:
    """Checks the arguments of `train`, and returns the run's config. Nothing is compiled or written."""
    return plan_run(
        Request(**arguments), None if out is None else Path(out).expanduser(), find_hardware()
    ).config


@contextlib.contextmanager
def _writing(folders: Sequence[Path]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (
            errno.ENOSPC,
            errno.EDQUOT,
            errno.EFBIG,
            errno.EACCES,
            errno.EPERM,
            errno.EROFS,
        ):
            raise
        raise TrainingError(
            f"Cannot write {error.filename or folders[0]}: {error.strerror}. "
            "Any earlier checkpoint is intact, so the same command resumes once that is put right."
        ) from error


def _train(requests: Sequence[Request], folders: Sequence[Path] | None, progress: bool) -> list[Run]:
    began, hardware = time.perf_counter(), find_hardware()
    if folders is None and jax.process_count() > 1:
        raise InputError("Several hosts need --out, in a folder that they all share.")
    plans = [
        plan_run(request, folders[i] if folders else None, hardware) for i, request in enumerate(requests)
    ]
    folders = folders or [fresh_folder(f"{plans[0].config.task}-{plans[0].config.method}")]
    unfinished = [
        (plan, folder)
        for plan, folder in zip(plans, folders, strict=True)
        if (read_result(folder) or {}).get("env_steps") != plan.config.env_steps
        or Checkpoints(folder).latest(without="loop") != plan.config.env_steps
    ]
    wait_for_hosts("planned")  # No host writes until all have read.
    with _writing(folders), contextlib.ExitStack() as locks:
        for _, folder in unfinished * is_lead():
            locks.enter_context(locked(folder))
        journals = [Journal(plan, folder, began) for plan, folder in unfinished]
        for _, group in itertools.groupby(sorted(journals, key=Journal.likeness), Journal.likeness):
            drive(list(group), progress)
    wait_for_hosts("finished")
    return [
        load(folder, task=requests[0].task, reward_network=requests[0].reward_network) for folder in folders
    ]
