"""Runs on several devices, hosts and seeds."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jaxgac
from jaxgac.cli.main import main
from jaxgac.training.devices import Hardware
from jaxgac.training.metrics import read_metrics
from jaxgac.training.planning import Request, plan_run
from tests.helpers import TINY, TINY_FLAGS, with_devices

EXTEND_AND_COMPARE = """
import sys, jax, jaxgac
from jaxgac.training.driver import _Driver
save = _Driver._save
def check(self):
    state = self.state
    for leaf in jax.tree.leaves(state.model):
        first, *others = (shard.data.tolist() for shard in leaf.addressable_shards)
        assert others == [first] * 3
    assert {x.data.shape[1] for x in state.replay.transitions.step.addressable_shards} == {1}
    assert len(set(map(str, state.env.observation.tolist()))) == 4
    save(self)
_Driver._save = check
jaxgac.load(sys.argv[1]).evaluate(1)
print(jaxgac.train(out=sys.argv[1], steps=2800, progress=False).result["devices"])
"""


def test_a_run_goes_from_one_device_to_four_and_back(gac_run, tmp_path):
    folder = shutil.copytree(gac_run.path, tmp_path / "run")
    argv = [sys.executable, "-c", EXTEND_AND_COMPARE, folder]
    assert subprocess.check_output(argv, env=with_devices(4), text=True) == "4\n"
    on_four = jaxgac.load(folder)
    assert on_four.evaluate(2).returns == on_four.result["returns"]
    assert on_four.model.agent.updates == gac_run.model.agent.updates + 100
    back = jaxgac.train(out=folder, steps=3200, progress=False)
    assert (back.result["devices"], back.model.agent.updates) == (1, gac_run.model.agent.updates + 200)
    assert [row["env_steps"] for row in back.metrics] == list(range(400, 3201, 400))


def test_two_hosts_save_together_when_one_is_told_to_stop(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    argv = [sys.executable, "-m", "jaxgac", "train", *TINY_FLAGS, "--steps=10000000", f"--out={tmp_path}"]
    argv += [f"--coordinator={address}", "--processes=2", "--set=loop.log_every=52"]
    hosts = [
        subprocess.Popen(
            [*argv, f"--process_id={i}"],
            env=with_devices(1),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for i in range(2)
    ]
    try:
        while all(host.poll() is None for host in hosts) and len(read_metrics(tmp_path)) < 2:
            time.sleep(0.1)
        hosts[1].send_signal(signal.SIGTERM)
        printed, errors = zip(*(host.communicate(timeout=120) for host in hosts), strict=True)
    finally:
        for host in hosts:
            host.kill()
    assert printed == ("", "")
    assert "on 2 devices" in errors[0]
    assert "Saved. Resume with" in errors[0]
    assert "Training" not in errors[1]
    assert hosts[1].returncode == -signal.SIGTERM
    steps = [row["env_steps"] for row in read_metrics(tmp_path)]
    assert steps == list(range(52, steps[-1] + 1, 52))
    assert len(list(tmp_path.rglob("events.out.*"))) == 1

    saved = jaxgac.load(tmp_path).env_steps
    assert {path.name for path in tmp_path.glob(f"checkpoints/{saved}/loop/ocdbt.process_*")} == {
        "ocdbt.process_0",
        "ocdbt.process_1",
    }
    assert jaxgac.train(out=tmp_path, steps=saved + 4, progress=False).result["devices"] == 1


def test_seeds_in_one_program_are_the_runs_that_they_would_be_alone(gac_run, tmp_path, capsys):
    flags = [flag for flag in TINY_FLAGS if not flag.startswith("--seed")]
    for steps in (200, 400):
        assert main(["train", *flags, f"--steps={steps}", "--seeds=4,3", f"--out={tmp_path}", "--json"]) == 0
    other, same = json.loads(capsys.readouterr().out.splitlines()[-1])["runs"]
    row, alone = read_metrics(Path(same["run"]))[-1], gac_run.metrics[0]
    for name in ("env_steps", "critic/q", "critic/loss", "reward/learner"):
        assert row[name] == pytest.approx(alone[name], rel=0.02)
    assert other["returns"] != same["returns"]
    assert jaxgac.load(tmp_path / "seed-4").config.seed == 4


@pytest.mark.parametrize(
    ("preset", "overrides", "hardware", "expected"),
    [
        ("fast", {}, Hardware("cpu", 4), (8, 4, "native")),
        ("paper", {}, Hardware("cpu", 4), (4, 4, "native")),
        ("paper", {}, Hardware("gpu", 1), (1, 1, "native")),
        ("fast", {}, Hardware("tpu", 512), (512, 32, "mjx")),
        ("fast", {"loop.num_envs": 3}, Hardware("gpu", 2), (3, 16, "native")),
    ],
)
def test_presets_are_sized_for_the_hardware(preset, overrides, hardware, expected, monkeypatch):
    monkeypatch.setattr("jaxgac.envs.registry.usable_cores", lambda: 8)
    config = plan_run(Request(preset=preset, overrides=overrides), None, hardware).config
    assert (config.settings.loop.num_envs, config.settings.loop.updates, config.backend) == expected


def test_the_pmap_example():
    script = Path(__file__).parents[2] / "examples" / "data_parallel.py"
    equal, losses = subprocess.check_output(
        [sys.executable, script], env=with_devices(4), text=True
    ).splitlines()
    assert equal == "Replicas are equal: True"
    split, alone = (float(part.split()[-1]) for part in losses.split(";"))
    assert split == pytest.approx(alone, rel=1e-3)


@pytest.mark.exhaustive
def test_the_gpu_benchmark_needs_only_the_core_packages():
    blocked = ["pydantic", "tqdm", "tensorboardX", "filelock", "pandas", "dm_control", "brax", "h5py"]
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked})); "
    code += "runpy.run_module('benchmarks.gpu', run_name='__main__')"
    flags = ["--minutes=0", "--task=cartpole_swingup", "--backend=native"]
    flags += [f"--set={key}={value}" for key, value in TINY.items()]
    models = Path(pytest.importorskip("dm_control").__file__).parent / "suite"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, *flags], env=os.environ | {"JAXGAC_MODELS": str(models)}
    )
    trained, opened = map(json.loads, printed.splitlines())
    assert (trained["steps"], opened["checkpoint_return"]) == (1200, trained["curve"][-1])
