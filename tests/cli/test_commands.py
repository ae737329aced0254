import json
import subprocess
import sys

import numpy as np
import pytest

import jaxgac
from jaxgac.cli.main import COMMANDS, main


def test_help_and_import_load_nothing_heavy():
    code = (
        "import sys; from jaxgac.cli.main import main; main(['--help']); main(['train', '--help']); "
        "sys.exit(any(name in sys.modules for name in ('jax', 'numpy', 'mujoco')))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_help_shows_only_the_commands_own_flags(name, capsys):
    assert main([name, "--help"]) == 0
    text = capsys.readouterr().out
    assert text.startswith(f"usage: jaxgac {name}")
    assert ("--num_demos" in text) == (name == "train")
    assert "--logtostderr" not in text


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train", "--task=walker_wlak"], "Did you mean 'walker_walk'"),
        (["train", "--method=GAC"], "Did you mean 'gac'"),
        (["train", "--preset=fats"], "Did you mean 'fast'"),
        (["train", "--num-demos=2"], "Did you mean: num_demos"),
        (["train", "--set=reward.input=state"], "Did you mean 'reward.inputs'"),
        (["train", "--set=reward.inputs"], "has no value"),
        (["train", "--steps=0"], "steps must be a whole number from 1"),
        (["train", "--steps=many"], "--steps=many"),
        (["train", "--seed=-1"], "seed must be"),
        (["train", "--num_demos=11"], "from 1 to 10, not 11"),
        (["train", "--demos=missing.npz"], "missing.npz does not exist"),
        (["train", "--demos=cheetah_run"], "shape (17,), but walker_walk needs (24,)"),
        (["train", "--method=sac", "--demos=walker_walk"], "takes no demonstrations"),
        (["train", "walker_walk"], "Unexpected argument"),
        (["train", "--flagfile=missing.flags"], "missing.flags"),
        (["evaluate"], "Name the folder"),
        (["evaluate", "nowhere"], "nowhere is not a run"),
        (["record", "nowhere"], "--out=FILE"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(argv, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(argv) == 2
    out, errors = capsys.readouterr()
    assert message in errors
    assert (out, list(tmp_path.iterdir())) == ("", [])


def test_train_prints_one_json_object_and_reads_a_flag_file(gac_run, capsys, tmp_path):
    (tmp_path / "run.flags").write_text(f"--out={gac_run.path}\n--json\n")
    assert main(["train", f"--flagfile={tmp_path / 'run.flags'}"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["env_steps"], result["devices"], result["run"]) == (2400, 1, str(gac_run.path))
    assert result["demo_return"] == jaxgac.load_demos("cartpole_swingup").returns[0]
    assert result["return_mean"] == pytest.approx(np.mean(result["returns"]))
    assert result["return_std"] == pytest.approx(np.std(result["returns"]))
    assert result["seconds"] > result["compile_seconds"] + result["save_seconds"] > result["save_seconds"] > 0


def test_evaluate_and_record(gac_run, capsys, tmp_path):
    assert main(["evaluate", str(gac_run.path), "--episodes=2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["returns"] == gac_run.result["returns"]

    argv = ["record", str(gac_run.path), "--episodes=2", f"--out={tmp_path / 'new' / 'demos.npz'}"]
    assert main(argv) == 0
    with np.load(tmp_path / "new" / "demos.npz") as file:
        assert (file["task"], file["format_version"], file["qpos"].shape) == (
            "cartpole_swingup",
            1,
            (2000, 2),
        )
        assert file["observations"].dtype == np.float32
    assert main(argv) == 2
    assert "--overwrite" in capsys.readouterr().err
