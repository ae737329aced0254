import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxgac
from jaxgac import InputError
from tests.helpers import assert_same_bits

rng = np.random.default_rng(0)
OBSERVATIONS, ACTIONS = rng.normal(size=(2, 3, 5)), rng.uniform(-1, 1, (2, 3, 1))


def test_the_functions_take_any_batch_axes_and_work_under_transformations(gac_run):
    run = jaxgac.load(gac_run.path)  # Fresh, so that the score is first called inside a trace.
    for function in (run.score, run.reward, lambda observation, _: run.policy(observation)):
        traced = jax.jit(jax.vmap(jax.vmap(function)))(OBSERVATIONS, ACTIONS)
        batched, single = (
            function(OBSERVATIONS, ACTIONS),
            function(OBSERVATIONS[1, 2].tolist(), ACTIONS[1, 2]),
        )
        for a, b, c in zip(*map(jax.tree.leaves, (traced, batched, single)), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3 * np.abs(b).max())
            np.testing.assert_allclose(b[1, 2], c, rtol=1e-3, atol=1e-3 * np.abs(b).max())
        slope = jax.grad(lambda x, f=function: jax.tree.leaves(f(x, ACTIONS))[0].sum())(OBSERVATIONS)
        assert np.isfinite(slope).all()
        assert slope.any()
    shapes = jax.tree.map(lambda leaf: (2, 3, *leaf.shape), run.reward_parameters)
    assert jax.tree.map(np.shape, run.score(OBSERVATIONS, ACTIONS)) == shapes


def test_the_reward_is_its_network_on_standardised_inputs(gac_run):
    (mean, std), theta = gac_run.model.normalizer, jax.device_get(gac_run.reward_parameters)
    inputs = np.concatenate([(OBSERVATIONS - mean) / std, ACTIONS], -1)
    hidden = np.maximum(inputs @ theta["hidden_0"]["kernel"] + theta["hidden_0"]["bias"], 0)
    logit = (hidden @ theta["output"]["kernel"] + theta["output"]["bias"])[..., 0]
    np.testing.assert_allclose(gac_run.reward(OBSERVATIONS, ACTIONS), 1 / (1 + np.exp(-logit)), atol=1e-5)
    assert np.abs(mean).max() > 0.1


def test_a_copy_without_its_replay_buffer_gives_the_same_outputs_in_a_new_process(gac_run, tmp_path):
    copy = shutil.copytree(gac_run.path, tmp_path / "copy")
    shutil.rmtree(copy / "checkpoints/2400/loop")
    code = (
        "import jaxgac, json; run, x = jaxgac.load('copy'), [.1, .2, .3, .4, .5]; a = run.policy(x); "
        "print(json.dumps([v.tolist() for v in (a, run.reward(x, a), run.score(x, a)['output']['kernel'])]))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    action = gac_run.policy(x := [0.1, 0.2, 0.3, 0.4, 0.5])
    expected = action, gac_run.reward(x, action), gac_run.score(x, action)["output"]["kernel"]
    assert json.loads(printed) == [value.tolist() for value in expected]


def test_evaluating_and_recording_repeat_the_final_episodes(gac_run):
    before = jax.device_get(gac_run.model)
    assert gac_run.evaluate(2).returns == gac_run.result["returns"]
    demos = gac_run.record(2)
    # Recording is another compiled program, which may round float32 differently.
    np.testing.assert_allclose(demos.returns, gac_run.result["returns"], rtol=1e-4)
    np.testing.assert_allclose(gac_run.policy(demos.observations), demos.actions, atol=1e-5)
    np.testing.assert_array_equal(demos.qpos[:, 0], demos.observations[:, 0])
    assert_same_bits(before, jax.device_get(gac_run.model))


def test_bad_queries_are_refused(gac_run):
    with pytest.raises(InputError, match=r"shape \(4,\), but its last axis must have 5"):
        gac_run.policy(np.zeros(4))
    with pytest.raises(InputError, match="reads the action"):
        gac_run.reward(np.zeros(5))
    with pytest.raises(InputError, match="walker_walk has observations"):
        gac_run.evaluate(task="walker_walk")


def test_damaged_and_newer_runs_are_refused_by_name(gac_run, tmp_path):
    copy = shutil.copytree(gac_run.path, tmp_path / "copy")
    shutil.rmtree(copy / "checkpoints/2400/model")
    with pytest.raises(InputError, match=r"no intact checkpoint: .*2400/model"):
        jaxgac.load(copy)
    for text, message in (
        ('{"format_version": 99}', "format version 99"),
        ("{", "Cannot read .*config.json"),
    ):
        (copy / "config.json").write_text(text)
        with pytest.raises(InputError, match=message):
            jaxgac.load(copy)
