import shutil

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

import jaxgac
from jaxgac import InputError
from jaxgac.envs import TASKS
from jaxgac.training.trainer import dry_run
from tests.helpers import TINY


def test_a_new_agent_is_paid_the_frozen_reward_and_outlives_its_source(gac_run, tmp_path):
    source = shutil.copytree(gac_run.path, tmp_path / "source")
    options = {"overrides": TINY, "out": tmp_path / "new", "progress": False}
    jaxgac.train("cartpole_swingup", "sac", reward=source, steps=200, **options)
    shutil.rmtree(source)
    run = jaxgac.train(steps=400, **options)
    assert (run.config.reward.method, run.env_steps) == ("gac", 400)
    assert not list(run.path.glob("reward/checkpoints/*/loop"))

    with ocp.StandardCheckpointer() as reader:
        stored = reader.restore(run.path.resolve() / "checkpoints" / "400" / "loop")
    observation, action, reward = (
        stored[f"replay.transitions.{x}"][:100] for x in ("observation", "action", "reward")
    )
    np.testing.assert_allclose(reward, gac_run.reward(observation, action), atol=1e-6)
    assert dry_run(run.path, reward=gac_run).reward == run.config.reward


def test_a_reward_that_cannot_be_used_is_refused(gac_run):
    with pytest.raises(InputError, match="add --method=sac"):
        dry_run(task="cartpole_swingup", reward=gac_run)
    with pytest.raises(InputError, match=r"is for observations .* but walker_walk:stiff has"):
        dry_run(task="walker_walk:stiff", method="sac", reward=gac_run)
    with pytest.raises(InputError, match="reward was None"):
        dry_run(gac_run.path, reward=gac_run)


@pytest.mark.parametrize("task", ["walker_walk", "cheetah_run"])
@pytest.mark.parametrize("change", ["slippery", "stiff"])
def test_a_change_of_dynamics_shows_in_the_steps_and_spares_the_plain_task(task, change):
    before = TASKS[task]().model
    demos, moved = jaxgac.load_demos(task, 1), []
    for name in (f"{task}:{change}", task):
        env = jaxgac.make_env(name)
        _, steps = jax.lax.scan(env.step, env.reset(jax.random.key(0)), demos.actions[:100, None])
        moved.append(steps.next_observation)
    assert np.abs(moved[0] - moved[1]).mean() > 0.1
    np.testing.assert_array_equal(TASKS[task]().model.geom_friction, before.geom_friction)


def test_an_unknown_change_is_refused_and_never_imported():
    with pytest.raises(InputError, match="walker_walk:slippery"):
        jaxgac.make_env("walker_walk:slipery")
