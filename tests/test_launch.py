"""The launchers' dry runs, and the Slurm job against stand-ins for Slurm's commands."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import pytest

from jaxgac.cli.main import main

LAUNCH = Path(__file__).parents[1] / "launch"
OUT = "--out=my run's $(folder); x"


@pytest.mark.parametrize(
    ("script", "environment", "expected"),
    [
        ("gpu.sh", {}, "JAX_PLATFORMS=cuda,cpu"),
        ("tpu.sh", {}, "JAX_PLATFORMS=tpu,cpu"),
        ("tpu.sh", {"TPU_NAME": "slice", "TPU_ZONE": "zone"}, "--coordinator=auto"),
        ("slurm.sh", {}, "--requeue"),
        ("slurm.sh", {"NODES": "2", "GPUS": "4"}, "--ntasks-per-node=4"),
    ],
)
def test_a_dry_run_prints_a_command_that_train_accepts(
    script, environment, expected, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    argv = [LAUNCH / script, "--dry_run", OUT, "--task=cheetah_run"]
    words = shlex.split(subprocess.check_output(argv, env=os.environ | environment, text=True))
    if words[0] == "gcloud":
        words = shlex.split(words[-1].removeprefix("--command="))
    assert {expected, OUT} <= set(words)
    assert main([*words[words.index("train") :], "--dry_run", "--json"]) == 0
    config = json.loads(capsys.readouterr().out)
    assert (config["task"], config["backend"], list(tmp_path.iterdir())) == ("cheetah_run", "mjx", [])


def test_a_launcher_without_its_device_does_not_train_on_the_cpu(tmp_path):
    if jax.default_backend() != "cpu":
        pytest.skip("this machine has an accelerator")
    environment = os.environ | {"JAXGAC": str(Path(sys.executable).with_name("jaxgac"))}
    argv = [LAUNCH / "gpu.sh", f"--out={tmp_path / 'run'}", "--backend=native", "--steps=8"]
    done = subprocess.run(argv, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "asks for cuda" in done.stderr


def test_a_launcher_needs_a_folder():
    done = subprocess.run([LAUNCH / "gpu.sh", "--dry_run"], capture_output=True, text=True, check=False)
    assert (done.returncode, "--out=DIR" in done.stderr) == (2, True)


def test_a_job_that_runs_out_of_time_is_requeued_after_it_has_saved(tmp_path):
    programs = {
        "srun": 'exec "$@"',
        "scancel": "kill -TERM $(cat pid)",
        "scontrol": 'echo "$@" >> events',
        "train": "trap 'sleep 0.2; echo saved >> events; exit 143' TERM; "
        "echo $$ > new; mv new pid; while :; do sleep 0.05; done",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    with subprocess.Popen([LAUNCH / "slurm_job.sh", "train"], cwd=tmp_path, env=environment) as job:
        while job.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.02)
        job.send_signal(signal.SIGUSR1)
    assert (job.returncode, (tmp_path / "events").read_text()) == (143, "saved\nrequeue 7\n")
