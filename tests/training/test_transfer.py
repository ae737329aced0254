import shutil

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from scipy import spatial

import jaxgac
from jaxgac import InputError
from jaxgac.data.expert import logged_transitions
from jaxgac.envs import TASKS
from jaxgac.rewards.guides import make_progress
from jaxgac.training.trainer import dry_run
from jaxgac.training.transfer import FrozenReward
from tests.helpers import TINY
from tests.training.test_methods import TASK, demonstrations, small

ANCHORS = {"reward.progress": False, "reward.anchors": 1_024}


def test_a_new_agent_is_paid_the_frozen_reward_and_outlives_its_source(gac_run, tmp_path):
    source = shutil.copytree(gac_run.path, tmp_path / "source")
    options = {"overrides": TINY | ANCHORS, "out": tmp_path / "new", "progress": False}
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
    own, shown = (
        np.concatenate([gac_run.model.normalizer(x), a], -1).reshape(-1, 6)
        for x, a in ((observation, action), (gac_run.demos.observations, gac_run.demos.actions))
    )
    distance = spatial.KDTree(shown).query(own)[0].reshape(reward.shape)
    np.testing.assert_allclose(reward, gac_run.reward(observation, action) / (1 + distance**2 / 3), atol=1e-6)
    assert dry_run(run.path, reward=gac_run).reward == run.config.reward


def test_anchors_keep_the_reward_on_shown_steps_and_never_raise_it_or_pay_for_an_end_not_shown(tmp_path):
    demos = demonstrations(lambda x: -0.5 - x)
    overrides = small("airl", **{"reward.inputs": "state"})
    run = jaxgac.train(
        TASK, "airl", demos=demos, steps=800, overrides=overrides, out=tmp_path, progress=False
    )
    frozen = FrozenReward.open(run, TASK, run.config.spec)
    bare, anchored, guided = (
        frozen.payer(dry_run(task=TASK, method="sac", reward=run, **options))
        for options in ({"preset": "paper"}, {"overrides": ANCHORS}, {})
    )
    shown = logged_transitions(demos, demos.actions)
    np.testing.assert_allclose(bare(shown), run.reward(demos.next_observations), atol=1e-6)
    np.testing.assert_allclose(anchored(shown), bare(shown), atol=1e-6)

    seen = run.sample._replace(terminated=run.sample.terminated & False)
    floor = bare(seen).min()
    assert floor < 0
    assert (anchored(seen) <= bare(seen) + 1e-6).all() and anchored(seen).min() == pytest.approx(floor)
    assert (anchored(seen) < bare(seen) - 0.01).any()
    assert (guided(seen) <= bare(seen) + 1e-6).all() and (guided(seen) < bare(seen) - 0.01).any()
    ended = seen._replace(terminated=~seen.terminated)
    np.testing.assert_allclose(bare(ended) - bare(seen), 99 * run.absorbing_reward, rtol=1e-4)
    np.testing.assert_allclose(
        anchored(ended) - anchored(seen), 49 * min(floor, run.absorbing_reward), rtol=1e-4
    )

    (tmp_path / "demos.npz").unlink()
    with pytest.raises(InputError, match=r"has lost its demos\.npz"):
        dry_run(task=TASK, method="sac", reward=run)


def test_progress_counts_the_entries_that_tell_the_demonstrations_from_random_play():
    spread = np.array([[-1.0], [1.0]]) * [0.01, 1, 5, 0]
    progress = make_progress(spread + np.array([1, -2, 0, 7]), spread + np.array([0, 0, 0, 7]))
    rows = np.array([[1, -2, 0, 7], [3, -9, 50, 0], [0.5, -2, 0, 7], [1, 0, 0, 7], [-99, -2, 0, 7]])
    # The first entry separates them fully. The second has a separation of 2, and so half the weight.
    np.testing.assert_allclose(progress(rows), [1, 1, 1 - 0.8 * 0.5, 1 - 0.4, 1 - 0.8 * 1.2], atol=1e-5)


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
