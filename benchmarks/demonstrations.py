"""Makes the demonstrations of the learning benchmarks that are not bundled."""

import os
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

import jaxgac
from examples import arm
from jaxgac.training.evaluation import play
from jaxgac.training.sweep import SWEEP_FILE

RUNS, INPUTS = Path("runs/learning"), Path("runs/learning-demos")
BRAX_TASK = "brax/inverted_pendulum"


def trained(task: str, seed: int) -> jaxgac.Run:
    """A default run of the benchmark. A clone has only its results, so there it is trained again."""
    RUNS.mkdir(parents=True, exist_ok=True)
    (RUNS / SWEEP_FILE).touch()  # Or the sweep would refuse the folder.
    return jaxgac.train(task, seed=seed, out=RUNS / f"{task}-gac" / f"seed-{seed}")


def zero_actions() -> jaxgac.Demonstrations:
    return jaxgac.record(jaxgac.make_env("walker_walk"), lambda x: np.zeros((1, 6)))


def noisy_walker() -> jaxgac.Demonstrations:
    """Twenty episodes of an earlier run's policy, with noisy actions and sensors, each cut at random."""
    run, rng = trained("walker_walk", 200), np.random.default_rng(0)

    def shaky(observation: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
        return (run.policy(observation) + 0.2 * jax.random.normal(key, (20, 6))).clip(-1, 1), None

    steps, episodes = jax.device_get(play(run.env(20), shaky, jax.random.key(1)).transitions), []
    for index, length in enumerate(rng.integers(300, 1001, 20)):
        states = np.vstack([steps.observation[index, :1], steps.next_observation[index, :length]])
        states += 0.02 * states.std(0) * rng.normal(size=states.shape)
        # Scaled so that the return is that of a whole episode at the same rate.
        rewards = steps.reward[index, :length] * 1000 / length
        episodes.append({"observations": states, "actions": steps.action[index, :length], "rewards": rewards})
    return jaxgac.load_demos(episodes)


def brax_expert() -> jaxgac.Demonstrations:
    return jaxgac.train(BRAX_TASK, "sac", steps=32_000, out=INPUTS / "brax_expert").record(1)


def brax_falls() -> jaxgac.Demonstrations:
    """A steady push, under which the pole falls at once."""
    return jaxgac.record(jaxgac.make_env(BRAX_TASK, 10), lambda x: np.full((10, 1), 0.1))


def arm_controller() -> jaxgac.Demonstrations:
    return jaxgac.record(jaxgac.make_env(arm.scored, 10), arm.demonstrator, seed=1)


def path_of(demos: str | Callable[[], jaxgac.Demonstrations]) -> Path:
    """A public file's place under JAXGAC_DATA, or that of what a function here makes."""
    if isinstance(demos, str):
        return Path(os.environ["JAXGAC_DATA"], demos)
    if not (path := INPUTS / f"{demos.__name__}.npz").exists():
        demos().save(path)
    return path
