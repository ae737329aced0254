import re

import jax
import numpy as np
import pytest

from jaxgac import load_demos, load_settings, make_env
from jaxgac.data.expert import expert_replay
from jaxgac.training.loop import Loop
from jaxgac.training.methods import make_learner
from tests.helpers import TINY, assert_same_bits, counter_task

SETTINGS = TINY | {"loop.num_envs": 2, "loop.random_steps": 10, "loop.replay_size": 2_018, "reward.every": 4}
DISTANCE = np.arange(5.0)
DEMOS = {
    "observations": np.stack([DISTANCE, np.full(5, 7)], 1),
    "next_observations": np.stack([DISTANCE + 1, np.full(5, 7)], 1),
    "actions": np.ones((5, 2)),
    "terminals": np.zeros(5),
    "timeouts": DISTANCE == 4,
}


def build(method, task=None, backend="native", preset="fast"):
    settings = load_settings(preset, SETTINGS)
    env = make_env(task or counter_task(), settings.loop.num_envs, backend)
    loop = Loop(settings, env, make_learner(method, settings, env.spec))
    demos = expert_replay(load_demos(DEMOS), env.spec) if method == "gac" else None
    state = jax.jit(loop.init)(jax.random.key(0), demos)
    compiled = jax.jit(loop.run).lower(state, demos, 0).compile()
    return state, lambda state, stop: compiled(state, demos, stop), compiled


@pytest.fixture(scope="module")
def gac():
    return build("gac")


@pytest.mark.parametrize("backend", ["native", "mjx"])
def test_replay_holds_raw_true_successors_and_the_tasks_rewards(backend):
    first, run, _ = build("sac", backend=backend)
    state = run(first, 15)
    steps = jax.tree.map(lambda x: x[:15], state.replay.transitions)
    assert state.replay.added == 15
    np.testing.assert_allclose(steps.observation[:, 0, 0], np.tile(DISTANCE, 3), atol=1e-5)
    np.testing.assert_allclose(steps.next_observation, steps.observation + np.array([1, 0]), atol=1e-5)
    np.testing.assert_allclose(steps.reward, 2 * steps.action[..., 0], atol=1e-6)  # Paid in the task's units.
    assert not steps.terminated.any()
    assert (steps.action[:, 0] != steps.action[:, 1]).all()
    np.testing.assert_allclose(state.model.normalizer.mean, steps.observation.mean((0, 1)), rtol=1e-5)


def test_where_chunks_end_changes_nothing(gac):
    first, run, _ = gac
    state = first
    for stop in (1, 5, 6, 6, 23, 40):
        state = run(state, stop)
    assert_same_bits(state, run(first, 40))


def test_updates_follow_the_schedule(gac):
    first, run, _ = gac
    assert_same_bits(run(first, 5).model.agent, first.model.agent)
    model = run(first, 40).model
    assert model.agent.updates == 35
    assert model.reward.optimizer[0].count == 18  # Every second iteration, from the 6th to the 40th.


def test_statistics_mix_random_steps_and_demonstrations_and_then_stay(gac):
    first, run, _ = gac
    state = run(first, 5)
    lanes = state.replay.transitions.observation[:5, :, 1]
    np.testing.assert_allclose(state.model.normalizer.mean, [2, 0.75 * lanes.mean() + 0.25 * 7], rtol=1e-5)
    assert_same_bits(run(state, 40).model.normalizer, state.model.normalizer)


def test_imitation_never_sees_the_tasks_reward(gac):
    first, run, _ = gac
    poisoned = counter_task()._replace(reward=lambda physics, action: action[0] * np.nan)
    other_first, other_run, _ = build("gac", poisoned)
    assert_same_bits(other_run(other_first, 40), run(first, 40))
    assert first.replay.transitions.reward is None


def test_the_compiled_loop_copies_the_replay_buffer_only_on_entry(gac):
    body, _ = gac[2].as_text().split("\nENTRY ")
    assert "f32[1009,2,2]" in body
    assert not re.findall(r"f32\[1009,2,2\]\S* copy\(", body)


def test_the_paper_preset_trains_every_network():
    first, run, _ = build("gac", preset="paper")
    state = run(first, 40)
    assert {"score/q_gradient_loss", "score/loss"} <= set(state.metrics)
    for before, after in zip(first.model.reward.estimator, state.model.reward.estimator, strict=True):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(after))
        assert any((a != b).any() for a, b in zip(*map(jax.tree.leaves, (before, after)), strict=True))
    assert (
        state.model.reward.theta["output"]["kernel"] != first.model.reward.theta["output"]["kernel"]
    ).any()
