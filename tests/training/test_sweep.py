import json
import shutil
from pathlib import Path

import pytest

import jaxgac
from jaxgac import InputError
from jaxgac.envs import TASKS
from jaxgac.training import sweep
from jaxgac.training.devices import Hardware
from jaxgac.training.grid import read_grid
from jaxgac.training.metrics import read_metrics
from tests.helpers import TINY, command


def grid_file(folder, text):
    (folder / "grid.toml").write_text(text)
    return folder / "grid.toml"


def test_lists_are_axes_and_names_do_not_depend_on_other_cells(tmp_path):
    text = 'tasks = ["walker_walk", "cheetah_run"]\nseeds = [1, 2]\n[set]\nagent.discount = [0.9, 0.99]\n'
    cells = read_grid(grid_file(tmp_path, text))
    assert [(cell.name, cell.seeds) for cell in cells[::3]] == [
        ("walker_walk-gac-agent.discount=0.9", [1, 2]),
        ("cheetah_run-gac-agent.discount=0.99", [1, 2]),
    ]
    assert cells[0].flags() == ["--task=walker_walk", "--method=gac", "--set=agent.discount=0.9"]
    text = '"agent.discount" = 0.9\nsteps = 5\n[[grid]]\n[[grid]]\ndemos = "../a b.npz"\nsteps = 9'
    first, second = read_grid(grid_file(tmp_path, text))
    assert (first.name, first.request.steps, second.request.steps) == (cells[0].name, 5, 9)
    assert "/" not in second.name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("taks = 'walker_walk'", "Did you mean 'task'"),
        ("task = ['walker_walk', 'walker_wlak']", "Did you mean 'walker_walk'"),
        ("seed = []", r"seed cannot be \[\]"),
        ("seed = [1, 1]", "lists a run twice"),
        ("steps = 'many'", "steps cannot be 'many'"),
        ("[set]\nagent.discount = [0.5, 2]", "agent.discount cannot be 2"),
        ("task = ", "Cannot read"),
    ],
)
def test_a_mistake_is_refused_before_anything_trains(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(sweep, "_probe", lambda: Hardware("cpu", 1))
    with pytest.raises(InputError, match=message):
        jaxgac.sweep(grid_file(tmp_path, text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_missing_platform_is_refused_before_anything_trains(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "abacus,cpu")
    with pytest.raises(InputError, match="asks for abacus"):
        jaxgac.sweep(grid_file(tmp_path, "seed = [1]"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_finished_runs_are_skipped_broken_ones_resume_and_a_failure_stops_no_other(gac_run, tmp_path):
    settings = "\n".join(f"{key} = {value}" for key, value in TINY.items())
    file = grid_file(
        tmp_path, f'task = "cartpole_swingup"\nseeds = [3, 4, 5]\nsteps = 2400\n[set]\n{settings}'
    )
    (cell,), out = read_grid(file), tmp_path / "out"
    finished, broken, damaged = (shutil.copytree(gac_run.path, cell.folder(out, seed)) for seed in (3, 4, 5))
    for folder, seed in ((broken, 4), (damaged, 5)):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"seed": seed}))
        (folder / "result.json").unlink()
    (damaged / "checkpoints").rename(damaged / "away")
    (damaged / "checkpoints").write_text("in the way")
    (out / "sweep.json").touch()

    done = command("sweep", file, f"--out={out}")
    assert done.returncode == 1
    assert "2 of 3 runs are still to train" in done.stderr
    assert "Resuming from step 2,400" in (broken.parent / "seed-4.log").read_text()
    assert [row["env_steps"] for row in read_metrics(broken)] == [row["env_steps"] for row in gac_run.metrics]
    returns = [jaxgac.load(folder).result["return_mean"] for folder in (finished, broken)]
    assert f"{returns[0]:.1f}, {returns[1]:.1f}, failed" in done.stdout
    assert json.loads((out / "sweep.json").read_text())[0]["returns"] == [*returns, None]


def test_each_gpu_gets_its_own_jobs(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    assert [dict(slot.environment) for slot in sweep._slots(Hardware("gpu", 2), 9)] == [
        {"CUDA_VISIBLE_DEVICES": "2"},
        {"CUDA_VISIBLE_DEVICES": "5"},
    ]


def test_the_papers_sweep_files_are_whole():
    folder = Path(jaxgac.__file__).parent / "configs" / "sweeps"
    grids = {path.stem: read_grid(path) for path in folder.glob("*.toml")}
    sources = {cell.folder(Path("runs/transfer_rewards"), 0) for cell in grids["transfer_rewards"]}
    assert {Path(cell.request.reward) for cell in grids["transfer"]} == sources
    for cells in grids.values():
        assert {cell.request.task for cell in cells} <= set(TASKS)
        for cell in cells:
            own = cell.request
            jaxgac.load_settings(own.preset or "fast", own.overrides, method=own.method, obs=own.obs)
