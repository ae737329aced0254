"""Damaged checkpoints, full disks and simulators that blow up. Kills are in test_trainer."""

import errno
import json
import shutil
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxgac
from jaxgac import InputError, TrainingError
from jaxgac.envs import JaxTask
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.loop import Loop
from jaxgac.training.methods import make_learner
from jaxgac.training.metrics import read_metrics
from tests.helpers import TINY, assert_same_bits, counter_task


def fragile(share=0.2):
    """Counts five steps in a random lane. In the lowest lanes, the third gives NaN."""
    return JaxTask(
        start=lambda key: jnp.array([0, jax.random.uniform(key)]),
        step=lambda x, action, key: jnp.where((x[0] == 2) & (x[1] < share), jnp.nan, x.at[0].add(1)),
        observe=lambda x: x,
        action_low=[-1],
        action_high=[1],
        episode_length=5,
        reward=lambda x, action: x[0],
    )


def broken():
    return fragile(1)


def test_a_nan_costs_only_its_episode():
    settings, env = (
        jaxgac.load_settings("fast", TINY | {"loop.random_steps": 20}),
        jaxgac.make_env(fragile, 4),
    )
    loop = Loop(settings, env, make_learner("sac", settings, env.spec))
    state = jax.jit(lambda key: loop.run(loop.init(key, None), None, 60))(jax.random.key(0))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    steps = jax.tree.map(lambda x: np.asarray(x)[:60], state.replay.transitions)
    np.testing.assert_array_equal(steps.next_observation, steps.observation + np.float32([1, 0]))
    np.testing.assert_array_equal(steps.reward, steps.step + 1)
    doomed = steps.observation[..., 1] < 0.2
    assert steps.step[doomed].max() == 1
    assert state.failures.sum() == (steps.step[1:] == steps.step[:-1]).sum() > 3
    np.testing.assert_array_equal(steps.truncated[:-1], (steps.step == np.where(doomed, 1, 4))[:-1])
    assert 1 < state.model.normalizer.mean[0] < 2

    recorded = jaxgac.record(jaxgac.make_env(fragile, 20), lambda x: 0 * x[:, :1])
    np.testing.assert_array_equal(
        recorded.lengths, np.where(recorded.observations[recorded.starts, 1] < 0.2, 2, 5)
    )


def test_mujoco_does_not_hide_a_blow_up_by_jumping_back_to_rest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log.
    env = jaxgac.make_env(counter_task(), 2)
    state = env.reset(jax.random.key(0))
    state = state._replace(physics=state.physics._replace(qvel=state.physics.qvel.at[0].set(np.nan)))
    state, step = env.step(state, np.zeros((2, 2), np.float32))
    assert (step.failed.tolist(), state.step.tolist()) == ([True, False], [0, 1])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((state, step)))


def test_a_simulator_that_keeps_failing_stops_the_run(tmp_path):
    with pytest.raises(TrainingError, match="keeps returning NaN"):
        jaxgac.train(f"{__name__}:broken", "sac", steps=800, overrides=TINY, out=tmp_path, progress=False)


@pytest.fixture
def twice_saved(gac_run, tmp_path):
    run = shutil.copytree(gac_run.path, tmp_path / "run")
    shutil.copytree(run / "checkpoints/2400", run / "checkpoints/2800")
    return run


def largest(folder):
    return max((x for x in folder.rglob("*") if x.is_file()), key=lambda x: x.stat().st_size)


def flip_a_bit(file):
    contents = bytearray(file.read_bytes())
    contents[len(contents) // 2] ^= 1
    file.write_bytes(contents)


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lambda file: file.write_bytes(b""), lambda file: file.unlink()]
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_is_used(twice_saved, damage, caplog):
    checkpoints = Checkpoints(twice_saved)
    damage(file := largest(twice_saved / "checkpoints/2800/loop"))
    assert (checkpoints.latest(without="loop"), checkpoints.latest()) == (2800, 2400)
    assert str(file) in caplog.text
    damage(largest(twice_saved / "checkpoints/2400/model"))
    with pytest.raises(InputError, match="no intact checkpoint"):
        jaxgac.train(out=twice_saved, steps=3000)
    assert (twice_saved / "result.json").exists()


def test_a_full_disk_is_named_and_nothing_is_lost(gac_run, twice_saved, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("shutil.disk_usage", lambda _: types.SimpleNamespace(free=1_000))
    with pytest.raises(TrainingError, match=r"the disk has 0\.0 MB free"):
        Checkpoints(twice_saved, writable=True).save(3000, model=gac_run.model)
    flip_a_bit(largest(twice_saved / "checkpoints/2800/model"))
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(TrainingError, match=r"No space left on device.*same command resumes"):
        jaxgac.train(out=twice_saved, steps=3000)
    assert_same_bits(jaxgac.load(twice_saved).model, gac_run.model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 10**5, "nested more than 32"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested"),
        ("[]", "no named values"),
    ],
    ids=["deeper than Python", "deep", "list"],
)
def test_a_config_that_is_no_runs_is_refused(tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=message):
        jaxgac.load(tmp_path)


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        jaxgac.load(tmp_path)


def test_a_damaged_line_of_metrics_is_named_and_costs_only_itself(gac_run, tmp_path, caplog):
    lines = (gac_run.path / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    (tmp_path / "metrics.jsonl").write_bytes(b"".join([lines[0], b"\0\0\n", b"[]\n", *lines[1:]]))
    assert read_metrics(tmp_path) == gac_run.metrics
    assert "line 3 of" in caplog.text


def test_networks_and_batches_that_cannot_fit_are_refused(gac_run, twice_saved, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(available=10**9))
    with pytest.raises(InputError, match=r"Training these networks needs about 1\d\.\d GB"):
        jaxgac.train(overrides={"agent.critic_width": 16_384, "agent.depth": 3}, out=tmp_path / "new")
    assert not (tmp_path / "new").exists()

    config = json.loads((twice_saved / "config.json").read_text())
    config["settings"]["agent"]["critic_width"] = 16_384
    (twice_saved / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"needs about 4\.3 GB"):
        jaxgac.load(twice_saved)

    vast = TINY | {"agent.batch_size": 10**6, "agent.critic_width": 512}
    with pytest.raises(InputError, match="A step of training needs"):
        jaxgac.train(f"{__name__}:fragile", "sac", overrides=vast, out=tmp_path / "new")


@pytest.mark.parametrize("like", [{"a": (2,)}, {"a": (4,)}, {"a": (3,), "b": (3,)}])
def test_a_checkpoint_is_never_cut_padded_or_filled_in_to_fit(tmp_path, like):
    (checkpoints := Checkpoints(tmp_path, writable=True)).save(1, model={"a": np.ones(3, "f")})
    with pytest.raises(InputError, match="Cannot read the checkpoint"):
        checkpoints.restore(1, "model", {name: np.zeros(shape, "f") for name, shape in like.items()})
