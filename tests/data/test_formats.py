import json
import pickle
import types

import jax
import numpy as np
import pytest
from gymnasium import spaces

from jaxgac import InputError, load_demos, make_env
from jaxgac.agents import tanh_gaussian
from jaxgac.cli.main import main
from jaxgac.data.expert import expert_replay, fit_to_task
from jaxgac.types import EnvSpec
from tests.data import writers
from tests.data.writers import ACTS, ENDS, FLAT, OBS, REWS, ROWS

pytestmark = pytest.mark.filterwarnings("ignore:::minari")


def assert_is_the_fixture(demos, *, final=True, terminal=True):
    """Without final observations, each episode's last step goes, and its return stays."""
    rows = ROWS if final else np.delete(ROWS, ENDS)
    for key in ("observations", "next_observations", "actions", "rewards"):
        np.testing.assert_allclose(getattr(demos, key), FLAT[key][rows], atol=1e-6, err_msg=key)
    assert (demos.lengths + (not final)).tolist() == writers.LENGTHS
    assert demos.dropped == (0 if final else len(ENDS))
    assert np.flatnonzero(demos.terminals).tolist() == [demos.starts[2] - 1] * terminal
    np.testing.assert_allclose(demos.returns, list(map(sum, REWS)), atol=1e-5)


@pytest.mark.parametrize(
    ("write", "name", "options"),
    [
        (writers.d4rl, "d4rl", {}),
        (lambda path: writers.d4rl(path, "timeouts"), "d4rl", {}),
        (lambda path: writers.d4rl(path, "next_observations"), "d4rl", {"final": False}),
        (writers.stable_baselines, "stable-baselines", {"final": False}),
        (writers.opolo, "opolo", {"final": False}),
        (writers.imitation_npz, "imitation", {}),
        (writers.imitation_folder, "imitation", {}),
        (writers.drqv2, "drqv2", {"terminal": False}),
        (writers.robomimic, "robomimic", {"terminal": False}),
        (lambda path: writers.frame().to_csv(path), "csv", {}),
        (lambda path: writers.frame().filter(regex="^(?!next)").to_csv(path), "csv", {"final": False}),
        (lambda path: writers.frame_with_final_rows().to_csv(path), "csv", {}),
        (lambda path: writers.frame_of_lists().to_csv(path), "csv", {}),
        (lambda path: writers.frame_of_lists().to_parquet(path), "parquet", {}),
        (lambda path: writers.frame().sample(frac=1, random_state=0).to_parquet(path), "parquet", {}),
    ],
)
def test_every_layout_is_recognised_without_a_suffix_and_gives_the_same_transitions(
    tmp_path, write, name, options
):
    write(tmp_path / "demos")
    demos = load_demos(tmp_path / "demos")
    assert demos.format == name
    assert_is_the_fixture(demos, **options)
    demos.save(tmp_path / "own.npz")
    again = load_demos(tmp_path / "own.npz")
    assert (again.sha256(), again.layout, again.return_mean) == (
        demos.sha256(),
        demos.layout,
        demos.return_mean,
    )


def test_old_d4rl_files_are_cut_at_the_time_limit(tmp_path):
    writers.d4rl(tmp_path / "old.hdf5", "timeouts", "next_observations")
    assert_is_the_fixture(load_demos(tmp_path / "old.hdf5", episode_length=5), final=False)


def test_arrays_from_python_and_a_folder_of_files(tmp_path):
    episodes = [
        {"observations": x, "actions": a, "rewards": r} for x, a, r in zip(OBS, ACTS, REWS, strict=True)
    ]
    for source in (FLAT, writers.frame()):
        assert_is_the_fixture(load_demos(source))
    assert_is_the_fixture(load_demos(episodes), terminal=False)
    stacked = load_demos({"observations": np.stack(OBS[2:]), "actions": np.stack(ACTS[2:])})
    assert stacked.sha256() == load_demos(episodes[2:]).sha256()
    states = load_demos(OBS)
    assert (states.actions, states.return_mean, states.lengths.tolist()) == (None, None, writers.LENGTHS)
    for number, episode in enumerate(episodes):
        np.savez(tmp_path / f"trial{number}.npz", **episode)
    (tmp_path / "README.md").write_text("Our logs")
    demos = load_demos(tmp_path)
    assert_is_the_fixture(demos, terminal=False)
    assert "README.md" in demos.notes[0]
    np.savez(tmp_path / "trial99.npz", observations=np.ones((3, 4)))
    with pytest.raises(InputError, match=r"shape \(4,\) in .*trial99.npz, but .* \(12,\) in .*trial0.npz"):
        load_demos(tmp_path)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_datasets_written_by_minari(tmp_path, data_format):
    space = spaces.Dict([("z", spaces.Box(-9, 9, (2, 3))), ("a", spaces.Box(-9, 9, (6,)))])
    parts = [{"z": x[:, :6].reshape(-1, 2, 3), "a": x[:, 6:]} for x in OBS]
    folder = writers.minari(tmp_path / "dict", data_format, parts, space)
    demos = load_demos(folder, columns={"obs": "z,a"})
    assert (demos.format, demos.task) == ("minari", "gymnasium/Pendulum-v1")
    assert_is_the_fixture(demos)
    assert_is_the_fixture(
        fit_to_task(load_demos(folder), "toy", EnvSpec((("z", 6), ("a", 6)), (-2,) * 2, (2,) * 2, 5))
    )

    folder = writers.minari(tmp_path / "box", data_format)
    assert_is_the_fixture(load_demos(folder / "data"))
    frames = [np.full((6, 32, 32, 3), 200, np.uint8)]
    images = load_demos(
        writers.minari(tmp_path / "jpeg", data_format, frames, spaces.Box(0, 255, (32, 32, 3), np.uint8))
    )
    np.testing.assert_array_equal(images.observations, frames[0][:-1], strict=True)


@pytest.mark.parametrize(
    ("name", "episodes", "transitions", "shapes", "mean", "std"),
    [
        ("demos/sb_expert_pendulum", 100, 19_900, [[3], [1]], -149.87, 86.81),
        ("demos/imitation_pendulum", 56, 11_200, [[3], [1]], -189.40, 129.57),
        ("demos/imitation_cartpole", 57, 26_964, [[4], [1]], 473.05, 26.51),
        (
            "opolo/expert_data_no_img_Walker2d_scores_3500_episodes_10",
            10,
            9_897,
            [[17], [6]],
            3816.09,
            190.37,
        ),
        ("opolo/expert_data_no_img_Ant_scores_5400_episodes_4", 4, 3_996, [[111], [8]], 5544.65, 76.11),
        (
            "opolo/expert_data_no_img_InvertedDoublePendulum_scores_9100_episodes_4",
            4,
            3_996,
            [[11], [1]],
            9314.94,
            0.12,
        ),
    ],
)
def test_real_files_give_their_published_figures(
    data_file, capsys, name, episodes, transitions, shapes, mean, std
):
    assert main(["inspect", str(data_file(f"{name}.npz")), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["episodes"], found["transitions"]) == (episodes, transitions)
    assert [found["observation_shape"], found["action_shape"]] == shapes
    assert (found["return_mean"], found["return_std"]) == pytest.approx((mean, std), abs=0.011)
    assert found["terminals"] == (42 if "cartpole" in name else 3 if "Walker" in name else 0)
    assert ("gymnasium/Pendulum-v1" in found["tasks"]) == ("_pendulum" in name)


def test_discrete_actions_and_other_shapes_are_refused_before_anything_compiles(data_file, capsys, tmp_path):
    for name, message in (
        ("demos/imitation_cartpole", "imitation_cartpole.npz are discrete"),
        (
            "opolo/expert_data_no_img_Ant_scores_5400_episodes_4",
            "have shape (111,), but gymnasium/Ant-v5 needs (105,)",
        ),
    ):
        assert (
            main(
                [
                    "train",
                    "--task=gymnasium/Ant-v5",
                    f"--demos={data_file(f'{name}.npz')}",
                    f"--out={tmp_path}",
                ]
            )
            == 2
        )
        assert message in capsys.readouterr().err


def test_real_torques_are_rescaled_and_those_on_a_bound_have_a_finite_likelihood(data_file):
    demos, spec = (
        load_demos(data_file("demos/imitation_pendulum.npz")),
        make_env("gymnasium/Pendulum-v1").spec,
    )
    actions = expert_replay(fit_to_task(demos, "pendulum", spec), spec).transitions.action[:, 0]
    np.testing.assert_allclose(actions, demos.actions / 2, atol=1e-6)
    assert np.mean(np.abs(actions) == 1) == pytest.approx(0.074, abs=0.001)

    def cloning_loss(weights):
        return -tanh_gaussian.log_density(demos.observations @ weights, actions).mean()

    assert all(np.isfinite(x).all() for x in jax.value_and_grad(cloning_loss)(np.full((3, 2), 0.1, "f")))


@pytest.mark.parametrize(
    "write", [writers.d4rl, writers.imitation_npz, lambda path: writers.frame().to_parquet(path)]
)
def test_a_truncated_file_is_named(tmp_path, write):
    write(path := tmp_path / "cut")
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(InputError, match=r"Cannot read .*cut"):
        load_demos(path)


def test_a_fault_inside_an_episode_is_located():
    episodes = [{"observations": x, "actions": a} for x, a in zip(OBS, ACTS, strict=True)]
    with pytest.raises(InputError, match=r"episode 2 of the given arrays, actions has shape \(3, 2\)"):
        load_demos([*episodes[:2], episodes[2] | {"actions": ACTS[1]}])
    with pytest.raises(InputError, match="episode 1 of the given arrays, row 0 of observations holds nan"):
        load_demos([episodes[0], episodes[1] | {"observations": OBS[1] * np.nan}])


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_pickled_buffer_is_converted_only_on_request(tmp_path, capsys, protocol):
    writers.pickled_buffer(path := tmp_path / "buffer.pickle", protocol)
    assert main(["inspect", str(path)]) == 2
    assert "jaxgac convert FILE --from_pickle" in capsys.readouterr().err
    assert main(["convert", str(path), "--from_pickle", f"--out={tmp_path / 'a.npz'}"]) == 0
    assert_is_the_fixture(load_demos(tmp_path / "a.npz"))

    path.write_bytes(pickle.dumps(types.SimpleNamespace(), protocol))
    assert main(["convert", str(path), "--from_pickle", f"--out={tmp_path / 'b.npz'}"]) == 2
    assert "names types.SimpleNamespace" in capsys.readouterr().err
