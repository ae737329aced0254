import dataclasses
import shutil

import jax
import numpy as np
import pytest

import jaxgac
from jaxgac import InputError
from jaxgac.data import expert_replay
from jaxgac.training.loop import Loop
from jaxgac.training.methods import make_learner
from jaxgac.training.sampling import Sampler
from jaxgac.training.trainer import dry_run
from tests.helpers import TINY_PIXELS

REQUEST = {"task": "cartpole_swingup", "obs": "pixels", "num_demos": 1, "overrides": TINY_PIXELS}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return jaxgac.train(
        **REQUEST, steps=1_200, out=tmp_path_factory.mktemp("runs") / "pixels", progress=False
    )


def test_a_run_counts_the_tasks_own_steps_and_answers_for_images(run, tmp_path):
    assert [row["env_steps"] for row in run.metrics] == [400, 800, 1_200]
    assert run.model.agent.updates == (1_200 - 200) // (2 * 20)
    images, actions = run.demos.observations[:4], run.demos.actions[:4]
    assert run.result["demo_return"] == pytest.approx(jaxgac.load_demos("cartpole_swingup", 1).return_mean)
    assert run.policy(images.reshape(2, 2, 9, 8, 8)).shape == (2, 2, 1)
    np.testing.assert_allclose(
        run.reward(images.astype(float), actions), run.reward(images, actions), atol=1e-6
    )
    assert np.isfinite(run.score(images, actions)["output"]["kernel"]).all()
    for wrong in (images / 255, np.moveaxis(images, 1, -1)):
        with pytest.raises(InputError, match=r"images of shape \(9, 8, 8\), from 0 to 255"):
            run.policy(wrong)
    jaxgac.export(run, tmp_path)
    exported = jax.export.deserialize((tmp_path / "reward.jaxexport").read_bytes())
    np.testing.assert_allclose(exported.call(images, actions), run.reward(images, actions), atol=1e-6)


def test_neither_the_agent_nor_the_reward_can_see_the_state(run):
    states = jaxgac.load_demos("cartpole_swingup", 1)
    scrambled = dataclasses.replace(
        states, observations=states.observations[::-1], next_observations=0 * states.observations
    )
    assert dry_run(**REQUEST, demos=scrambled).demos.sha256 == run.demos.sha256()
    assert run.demos.qpos is None

    loop = Loop(run.config.settings, run.config.make_env(2), run.learner)
    demos = expert_replay(run.demos, run.config.spec)
    state = jax.eval_shape(loop.init, jax.random.key(0), demos)
    # The updates are given the stores and the model alone, and the only real numbers stored are actions.
    for store in (state.replay, demos):
        real = [path[-1].name for path, x in jax.tree.leaves_with_path(store) if x.dtype.kind == "f"]
        assert set(real) == {"action"}
    assert state.env.observation.dtype == np.uint8


def test_each_step_of_a_window_is_paid_as_its_first_is(run):
    changes = {"agent.shift": 0, "reward.inputs": "state_next", "loop.demo_share": 0, "agent.batch_size": 256}
    settings = jaxgac.load_settings("fast", TINY_PIXELS | changes, obs="pixels")
    learner, demos = make_learner("gac", settings, run.config.spec), run.demos
    model, store = jax.jit(learner.init)(jax.random.key(0)), expert_replay(demos, run.config.spec)

    @jax.jit
    def paid():
        batch, pay = Sampler(settings, learner, model, store, None, None).image_batch(jax.random.key(0))
        each = learner.raw_reward(model, demos.observations, demos.actions, demos.next_observations)
        return batch, pay(learner.see(model, batch.observation)), each

    batch, rewards, each = jax.device_get(paid())
    rows = np.abs(batch.action - demos.actions.T).argmin(1)
    assert rows.max() == demos.transitions - 1
    weights = np.cumsum(settings.agent.discount ** np.arange(3))[np.minimum(rows.max() - rows, 2)]
    np.testing.assert_allclose(rewards, each[rows] * weights, rtol=1e-5)
    np.testing.assert_array_equal(
        batch.next_observation, demos.next_observations[np.minimum(rows + 2, rows.max())]
    )


@pytest.mark.parametrize(
    ("method", "changes", "metric"),
    [
        ("drqv2", {}, "critic/loss"),
        ("gac", {"reward.estimator": "td"}, "score/q_gradient_loss"),
        ("airl", {}, "reward/expert"),
        *(
            pytest.param(*case, "reward/expert", marks=pytest.mark.exhaustive)
            for case in (("gac", {"reward.estimator": "rollout"}), ("dac", {}), ("gcl", {}))
        ),
    ],
)
def test_every_method_and_estimator_fits_the_one_loop(run, method, changes, metric):
    settings = jaxgac.load_settings("fast", TINY_PIXELS | changes, method=method, obs="pixels")
    loop = Loop(settings, run.config.make_env(2), make_learner(method, settings, run.config.spec))
    demos = None if method == "drqv2" else expert_replay(run.demos, run.config.spec)
    state = jax.eval_shape(loop.init, jax.random.key(0), demos)
    assert metric in state.metrics
    assert (state.replay.transitions.reward is None) == (method != "drqv2")


def test_refusals(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    assert dry_run(copy, **REQUEST, demos="cartpole_swingup", steps=2_000).steps == 2_000
    for request, message in [
        ({"out": copy, "obs": "state"}, "obs was 'pixels', not 'state'"),
        ({"method": "sac", "obs": "pixels"}, "These methods do: drqv2, gac"),
        ({"method": "drqv2", "obs": "state"}, "drqv2 does not work with --obs=state"),
        ({"overrides": {"pixels.size": 84}}, "needs --obs=pixels"),
        ({"method": "drqv2", "overrides": {"agent.kernels": "4,9"}}, "too small for the encoder"),
        ({"method": "drqv2", "overrides": {"pixels.size": 84, "loop.replay_size": 10**9}}, "needs 21,3.* GB"),
        (
            {"overrides": {"loop.replay_size": 10**9}, "method": "sac", "task": "quadruped_run"},
            "Lower loop.replay_size",
        ),
        ({"task": "cartpole_swingup", "method": "sac", "reward": run}, "this run has states"),
    ]:
        with pytest.raises(InputError, match=message):
            dry_run(**request)
    with pytest.raises(InputError, match="learned from pixels"):
        jaxgac.counterfactual(run, {"action": 1})
