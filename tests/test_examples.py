"""Each example in short form, and what a run on a user's own task does."""

import json

import jax
import numpy as np
import pytest

import jaxgac
from examples import own_environment, own_loop, own_reward_network, theorem2
from jaxgac import InputError
from jaxgac.cli.main import main
from jaxgac.training.evaluation import state_distance
from tests.helpers import TINY, Counter

BOAT = "examples.own_environment:task"


def test_a_boat_learns_to_end_its_episodes_though_every_reward_is_positive(tmp_path, capsys):
    settings = {
        "agent.critic_width": 32,
        "agent.actor_width": 32,
        "agent.batch_size": 32,
        "reward.batch_size": 128,
    }
    run = own_environment.main(
        12_000, overrides=settings | {"agent.average_rate": 0.02}, out=tmp_path, progress=False
    )
    result = run.result
    assert (result["returns"], result["return_mean"], result["held_out"]) == (None, None, True)
    assert result["success_rate"] >= 0.8
    assert result["reward_ranking"] >= 0.8
    assert result["state_distance"] < result["random_state_distance"] / 2

    capsys.readouterr()
    for command in (["evaluate", str(tmp_path)], ["train", f"--out={tmp_path}", "--steps=20000"]):
        assert main(command) == 2
        assert "name it again with --task" in capsys.readouterr().err
    assert main(["evaluate", str(tmp_path), f"--task={BOAT}", f"--video={tmp_path / 'a.gif'}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["state_distance"] == pytest.approx(result["state_distance"])
    assert main(["train", f"--task={BOAT}", "--method=sac"]) == 2
    assert "has none" in capsys.readouterr().err


def test_the_distance_between_states_counts_both_ways():
    near, far = np.zeros((1, 2)), np.array([[0, 0], [6, 8]])
    assert state_distance(near, far) == state_distance(far, near) == pytest.approx(5 / np.sqrt(2) / 2)


def test_an_own_reward_network(tmp_path):
    run = own_reward_network.main(400, TINY, out=tmp_path, progress=False)
    (mean, std), theta, x = run.model.normalizer, run.reward_parameters, np.array([0.1, 1, 0, 0.2, 0])
    logit = 2 - np.logaddexp(0, theta["steepness"]) @ ((x - mean) / std - theta["centre"]) ** 2
    assert run.reward(x) == pytest.approx(float(jax.nn.sigmoid(logit)), rel=1e-3)
    assert theta["centre"].all()
    bare = jaxgac.load(tmp_path)
    np.testing.assert_array_equal(bare.policy(x), run.policy(x))
    with pytest.raises(InputError, match="reward_network again: it was Bowl"):
        bare.reward(x)


def test_an_own_loop():
    rewards = own_loop.main(40, TINY)
    assert rewards.shape == (40,)
    assert ((rewards >= 0) & (rewards < 0.5)).all()  # The pole still hangs.


def test_theorem_2_in_an_optax_step_finds_the_peak():
    assert theorem2.main() == pytest.approx(0.5, abs=0.03)


def test_a_gymnasium_run_resumes_with_new_episodes_and_says_so(tmp_path, caplog):
    demos = jaxgac.record(jaxgac.make_env(Counter, 2), lambda x: 0 * x[:, :1])
    request = {"task": "tests.helpers:Counter", "demos": demos, "out": tmp_path, "progress": False}
    jaxgac.train(**request, steps=4 * 32, overrides=TINY | {"reward.hide": "steps"})
    run = jaxgac.train(**request, steps=4 * 40)
    assert "cannot be saved, so new episodes start here" in caplog.text
    assert run.result["success_rate"] == 1
    steps = run.sample
    np.testing.assert_array_equal(steps.next_observation, steps.observation + np.array([1, 0]))
    np.testing.assert_array_equal(steps.observation[:, 0], steps.step)
    assert (steps.truncated & (steps.step < 4)).any()  # Where the first run stopped.
    slope = jax.grad(lambda x: run.reward(x, np.zeros(1)))(np.array([1, 0.5], "f"))
    assert slope[0] == 0 != slope[1]
