import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxgac
from jaxgac import InputError, TrainingError
from jaxgac.training.checkpoints import Checkpoints
from jaxgac.training.folder import locked
from jaxgac.training.metrics import read_metrics
from scripts import stress_kill
from tests.helpers import TINY, TINY_FLAGS, TINY_RUN, assert_same_bits


@pytest.fixture
def copy(gac_run, tmp_path):
    return shutil.copytree(gac_run.path, tmp_path / "copy")


def test_a_run_that_is_killed_moved_and_split_equals_an_unbroken_one(gac_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert stress_kill.kill(Path("a b"), [*TINY_FLAGS, "--steps=1001"], 0, random.Random(0))
    assert 0 < stress_kill.saved_steps(Path("a b")) < 1001
    assert jaxgac.train(out="a b", progress=False).result["env_steps"] == 1004
    moved = (tmp_path / "a b").rename(tmp_path / "moved")
    assert "eval/return_mean" in read_metrics(moved)[-1]
    # What a kill leaves behind: rows past the checkpoint, a torn line and half a save.
    with (moved / "metrics.jsonl").open("a") as file:
        file.write('{"env_steps": 1200, "seconds": 99}\n{"env_st')
    shutil.copytree(moved / "checkpoints/1004/model", moved / "checkpoints/1200.orbax-checkpoint-tmp/model")

    (moved / "checkpoints/2000").mkdir()

    resumed = jaxgac.train(out=moved, steps=2400, progress=False)
    assert stress_kill.differences(moved, gac_run.path) == []
    assert (moved / "damaged-2000").is_dir()
    assert resumed.result["returns"] == gac_run.result["returns"]
    seconds = [row["seconds"] for row in resumed.metrics]
    assert seconds == sorted(seconds)


def test_rows_and_files_of_a_run(gac_run):
    rows = gac_run.metrics
    assert [row["env_steps"] for row in rows] == [400, 800, 1200, 1600, 2000, 2400]
    assert [row["env_steps"] for row in rows if "eval/return_mean" in row] == [1200, 2400]
    assert rows[-1]["eval/return_mean"] == gac_run.result["return_mean"]
    assert b"eval/return_mean" in next(gac_run.path.rglob("events.out.tfevents.*")).read_bytes()
    config = json.loads((gac_run.path / "config.json").read_text())
    assert config["demos"]["sha256"] == jaxgac.load_demos("cartpole_swingup", 1).sha256()
    assert config["spec"]["observation_layout"] == [["position", 3], ["velocity", 2]]
    assert (config["format_version"], config["versions"]["jax"]) == (4, jax.__version__)


def test_repeating_a_finished_run_changes_nothing(gac_run, copy):
    before = (copy / "metrics.jsonl").read_bytes()
    assert jaxgac.train(**TINY_RUN, out=copy).result == gac_run.result | {"run": str(copy)}
    assert (copy / "metrics.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 4}, "seed was 3, not 4"),
        ({"task": "cheetah_run"}, "task was 'cartpole_swingup'"),
        ({"preset": "paper"}, "preset was 'fast'"),
        ({"backend": "mjx"}, "backend was 'native'"),
        ({"overrides": {"agent.discount": "0.5"}}, "agent.discount was 0.98, not 0.5"),
        ({"num_demos": 2}, "num_demos was 1, not 2"),
        ({"demos": "cartpole_swingup"}, "demos held other data"),
        ({"steps": 100}, "already taken 2,400 steps"),
    ],
)
def test_changes_to_an_earlier_run_are_refused_by_name(gac_run, copy, change, message):
    with pytest.raises(InputError, match=message):
        jaxgac.train(out=copy, **change)
    assert jaxgac.load(copy).config == gac_run.config
    assert jaxgac.load(copy).result is not None


def test_other_peoples_folders_are_left_alone(copy, tmp_path):
    with pytest.raises(InputError, match="exists and is not a run"):
        jaxgac.train(out=tmp_path)
    with locked(copy), pytest.raises(InputError, match="Another process"):
        jaxgac.train(out=copy, steps=3000)


def test_a_failed_save_is_an_error_and_keeps_the_last_checkpoint(gac_run, copy):
    checkpoints = Checkpoints(copy, writable=True)
    away = (copy / "checkpoints").rename(copy / "away")
    (copy / "checkpoints").write_text("in the way")
    with pytest.raises(TrainingError, match="Could not save"):
        checkpoints.save(9999, model=gac_run.model)
    (copy / "checkpoints").unlink()
    away.rename(copy / "checkpoints")
    assert_same_bits(jaxgac.load(copy).model, gac_run.model)


def test_nothing_compiles_after_the_first_rows_and_divergence_is_not_saved(tmp_path, monkeypatch):
    compiles, at_save, save = [], [], Checkpoints.save

    def note(event, *_, **__):
        compiles.append(event.endswith("backend_compile_duration"))

    def counting_save(self, steps, **parts):
        save(self, steps, **parts)
        at_save.append((steps, sum(compiles)))

    monkeypatch.setattr(Checkpoints, "save", counting_save)
    jax.monitoring.register_event_duration_secs_listener(note)
    settings = TINY | {"loop.checkpoint_seconds": 0, "loop.eval_every": 128, "loop.num_envs": 1}
    run = jaxgac.train(
        "cartpole_swingup", "sac", steps=1100, overrides=settings, out=tmp_path, progress=False
    )
    jax.monitoring.unregister_event_duration_listener(note)
    counts = [count for steps, count in at_save if steps >= 128]  # Through a restart, evaluations and saves.
    assert len(counts) > 10
    assert counts[0] == counts[-1] > 0
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2
    with pytest.raises(InputError, match="learns no reward"):
        run.reward(np.zeros(5), np.zeros(1))

    monkeypatch.setattr("jaxgac.agents.sac.soft_target", lambda batch, *_: batch.reward * np.nan)
    with pytest.raises(TrainingError, match="diverged"):
        jaxgac.train(out=tmp_path, steps=1200, progress=False)
    assert_same_bits(jaxgac.load(tmp_path).model, run.model)


def test_ctrl_c_saves_and_says_how_to_resume(tmp_path):
    folder = tmp_path / "my run"
    # A shell starts background jobs with Ctrl-C ignored, so the handler is put back first.
    code = "import runpy, signal; signal.signal(2, signal.default_int_handler); runpy.run_module('jaxgac')"
    argv = [sys.executable, "-c", code, "train", *TINY_FLAGS, "--steps=10000000", f"--out={folder}"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not read_metrics(folder):
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130
    assert f"jaxgac train --out='{folder}'" in errors
    assert jaxgac.load(folder).env_steps >= read_metrics(folder)[-1]["env_steps"]


@pytest.mark.parametrize("backend", ["native", pytest.param("mjx", marks=pytest.mark.exhaustive)])
def test_a_short_run_from_demonstrations_without_actions(tmp_path, backend):
    states = jaxgac.load_demos("cartpole_swingup", 1).arrays() | {"actions": None}
    request = {"task": "cartpole_swingup", "demos": states, "steps": 400, "backend": backend, "out": tmp_path}
    with pytest.raises(InputError, match=r"no actions.*state_next"):
        jaxgac.train(**request)
    run = jaxgac.train(**request, overrides=TINY | {"reward.inputs": "state_next", "reward.estimator": "td"})
    assert (run.result["backend"], run.config.settings.loop.demo_share) == (backend, 0)
    assert run.evaluate(2, backend="native").returns == pytest.approx(
        run.result["returns"], rel=0.02, abs=0.5
    )

    observation, following = states["observations"][:3], states["next_observations"][:3]
    assert run.reward(observation, None, following).shape == (3,)
    assert run.score(observation, run.policy(observation))["hidden_0"]["kernel"].shape == (3, 10, 8)
    with pytest.raises(InputError, match="next_observation"):
        run.reward(observation, run.policy(observation))
