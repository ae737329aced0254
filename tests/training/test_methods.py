"""OPOLO and its baselines through `train`, and in the loop on a task with terminals."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgac
from jaxgac import InputError
from jaxgac.data import expert_replay
from jaxgac.envs import JaxTask
from jaxgac.training.loop import Loop
from jaxgac.training.methods import METHODS, make_learner
from jaxgac.training.presets import read_preset
from jaxgac.training.trainer import dry_run
from tests.helpers import assert_same_bits

NEW = [name for name in METHODS if name not in ("gac", "sac")]
TASK = "tests.training.test_methods:ledge"


def ledge(pay=1.0):
    """A point that starts near 0, and falls off at 1."""
    return JaxTask(
        start=lambda key: jax.random.uniform(key, (1,), minval=-0.1, maxval=0.1),
        step=lambda x, action, key: jnp.maximum(x + 0.2 * action, -1),
        observe=lambda x: x,
        action_low=[-1],
        action_high=[1],
        episode_length=30,
        reward=lambda x, action: pay,
        terminated=lambda x: x[0] > 1,
    )


def demonstrations(policy):
    return jaxgac.record(jaxgac.make_env(ledge, 8), policy)


def small(method, preset="fast", **changes):
    values = read_preset(preset, method=method).values
    narrow = {name: "16" for name in values if name.endswith("widths")}
    narrow |= {name: 16 for name in values if name.endswith("width")}
    brief = {name: 64 for name in values if name.endswith((".every", "window")) and 64 < values[name] < 10**6}
    brief |= {name: 8 for name in values if name.endswith("updates") and values[name] > 8}
    sizes = {"loop.num_envs": 8, "loop.random_steps": 64, "loop.replay_size": 4_096, "loop.eval_episodes": 2}
    return narrow | brief | sizes | changes


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("method", NEW)
def test_every_preset_is_whole_and_takes_the_bundled_demonstrations(method, preset):
    config = dry_run(task="walker_walk", method=method, preset=preset)
    assert config.demos.episodes == 1
    assert (config.settings.reward is None) == (method in ("bc", "bco"))
    assert config.settings.loop.demo_share == 0.25 * (
        preset == "fast" and method in ("opolo", "dac", "airl", "gcl")
    )


def test_the_paper_preset_is_table_6():
    loop, agent, reward, _ = vars(jaxgac.load_settings("paper", method="opolo")).values()
    assert (agent.batch_size, agent.learning_rate, agent.discount, agent.regularizer) == (
        100,
        3e-4,
        0.99,
        0.1,
    )
    assert agent.actor_widths == agent.critic_widths == (400, 300)
    assert [(x.every, x.updates) for x in (loop, reward, agent.inverse)] == [
        (1000, 1000),
        (500, 10),
        (500, 50),
    ]
    loop, agent, reward, _ = vars(jaxgac.load_settings("paper", method="gail")).values()
    assert (loop.every, agent.batch_size, agent.learning_rate, agent.widths) == (2048, 256, 3e-4, (400, 300))
    assert (reward.inputs, reward.every // reward.batch_size) == ("state_action", reward.updates)
    inverse = jaxgac.load_settings("paper", method="bco").agent.inverse
    assert (inverse.every, inverse.updates, inverse.first_updates) == (1000, 100, 10_000)


@pytest.mark.parametrize("method", ["airl", "bc", "dac", "gac", "gail"])
def test_a_method_that_needs_actions_names_those_that_do_not(method):
    states = dataclasses.replace(jaxgac.load_demos("walker_walk", 1), actions=None)
    with pytest.raises(InputError, match=rf"which {method} needs.*opolo, dacfo, gaifo, bco, gac --set"):
        dry_run(method=method, demos=states)


def test_a_method_without_actions_cannot_be_set_to_read_them():
    with pytest.raises(InputError, match="opolo never reads actions"):
        dry_run(method="opolo", overrides={"reward.inputs": "state_action"})


def test_the_authors_files_are_taken_as_they_are(data_file):
    demos = data_file("opolo/expert_data_no_img_Hopper_scores_3500_episodes_4.npz")
    config = dry_run(task="Hopper-v2", method="opolo", demos=demos)
    assert (config.steps, config.demos.episodes) == (250_000, 4)
    assert config.demos.return_mean == pytest.approx(3589.88, abs=0.01)


def test_opolo_is_the_same_without_the_actions_and_across_a_resume(tmp_path):
    demos = demonstrations(lambda x: 0.5 - x)
    options = {"task": TASK, "method": "opolo", "overrides": small("opolo"), "progress": False}
    whole = jaxgac.train(demos=demos, steps=400, out=tmp_path / "whole", **options)
    for steps in (200, 400):
        blind = jaxgac.train(
            demos=dataclasses.replace(demos, actions=None), steps=steps, out=tmp_path / "blind", **options
        )
    assert_same_bits(whole.model, blind.model)
    assert whole.model.agent.updates == (400 - 64) // 8 * whole.config.settings.loop.updates

    x = demos.observations
    assert (whole.reward(x, None, demos.next_observations) > 0).all()
    assert jaxgac.export(whole, tmp_path / "export")["reward"]["arguments"] == (
        "observation",
        "next_observation",
    )
    with pytest.raises(InputError, match="opolo learns no Bellman scores"):
        whole.score(x, demos.actions)
    with pytest.raises(InputError, match="method was 'opolo', not 'dac'"):
        jaxgac.train(TASK, "dac", out=whole.path)


def test_bc_never_steps_the_task_and_has_no_reward(tmp_path):
    demos = demonstrations(lambda x: 0.5 - x)
    overrides = small("bc", **{"agent.average_rate": 1, "agent.learning_rate": 1e-2})
    run = jaxgac.train(
        TASK, "bc", demos=demos, steps=2_000, overrides=overrides, out=tmp_path / "bc", progress=False
    )
    np.testing.assert_allclose(run.policy(demos.observations), demos.actions, atol=0.05)
    assert not run.sample.next_observation.any()
    assert "reward" not in jaxgac.export(run, tmp_path / "export")
    with pytest.raises(InputError, match="bc learns no reward"):
        run.reward(demos.observations, demos.actions)


def train_in_loop(method, preset, demos, steps, **changes):
    """The task pays NaN, which would spread to whatever read it."""
    settings = jaxgac.load_settings(preset, small(method, preset, **changes), method=method)
    env = jaxgac.make_env(ledge(np.nan), 8)
    loop, shown = (
        Loop(settings, env, make_learner(method, settings, env.spec)),
        expert_replay(demos, env.spec),
    )
    first = state = jax.jit(loop.init)(jax.random.key(0), shown)
    run = jax.jit(loop.run)
    while state.iteration < steps // 8:
        state = run(state, shown, steps // 8)
    assert state.replay.transitions.reward is None
    return loop.learner, first.model, state.model


@pytest.mark.parametrize("method", ["opolo", "gaifo", "bco"])
def test_the_paper_preset_trains_every_weight(method):
    _, before, after = train_in_loop(method, "paper", demonstrations(lambda x: 1 + 0 * x), 256)
    for old, new in zip(
        *(jax.tree.leaves_with_path((x.agent, x.reward)) for x in (before, after)), strict=True
    ):
        assert np.isfinite(new[1]).all() and (old[1] != new[1]).any(), jax.tree_util.keystr(old[0])


@pytest.mark.parametrize("method", ["airl", "dac", "gail"])
def test_a_positive_reward_does_not_pay_for_survival_that_was_not_shown(method):
    demos = demonstrations(lambda x: jnp.full_like(x, 0.8))
    changes = {"agent.average_rate": 0.05} if method != "gail" else {}
    learner, _, model = train_in_loop(method, "fast", demos, 8_000, **changes)
    played = demonstrations(lambda x: learner.act(model, x))
    assert played.terminals.sum() == 8
    assert played.lengths.mean() == pytest.approx(demos.lengths.mean(), abs=2)
