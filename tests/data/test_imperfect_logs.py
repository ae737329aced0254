import numpy as np
import pytest

import jaxgac
from jaxgac import InputError, load_demos
from jaxgac.cli.main import main
from jaxgac.data.outliers import unusual_episodes
from tests.data.writers import FLAT, OBS, REWS, frame


def spreadsheet(table, **options):
    return table.to_csv(**{"index": False} | options)


@pytest.mark.parametrize(
    "text",
    [
        spreadsheet(frame(), sep=";", decimal=","),
        spreadsheet(frame(), sep="\t", decimal=",", lineterminator="\r\n"),
        spreadsheet(frame(), decimal=","),
        "\ufeff" + spreadsheet(frame().rename(columns=lambda x: x.upper().replace("_", " ")), index=True),
        'Trial "log, 2024\n\n' + spreadsheet(frame()).replace("\n", "\n\n", 3) + ",,,\n",
        spreadsheet(frame()[frame().columns[::-1]].assign(episode=lambda x: "run " + x.episode.astype(str))),
        spreadsheet(frame().drop(columns="episode").astype({"terminated": int})),
        spreadsheet(frame().drop(columns=["episode", "step"])),
        spreadsheet(
            frame()
            .assign(done=lambda x: x.terminated | x.truncated)
            .drop(columns=["terminated", "truncated"])
        ),
    ],
    ids=range(9),
)
def test_a_spreadsheets_file_reads_like_the_clean_one(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    assert load_demos(tmp_path / "log.csv").sha256() == load_demos(FLAT).sha256()


def test_three_decimals_are_ambiguous_only_where_no_cell_shows_the_mark(tmp_path):
    (path := tmp_path / "log.csv").write_text("obs_0;obs_1\n1,250;0,5\n1,375;0,25\n")
    assert load_demos(path).observations.tolist() == [[1.25, 0.5]]
    path.write_text("obs_0;obs_1\n\u22121.250,5;1 000,5\n0,25;2\n")
    assert load_demos(path).observations.tolist() == [[-1250.5, 1000.5]]
    path.write_text("obs_0;obs_1\n1,250;1\n1,375;2\n")
    with pytest.raises(InputError, match="line 2: obs_0 is '1,250', which can be read two ways"):
        load_demos(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop(index=2), "line 4: step 3 follows step 1"),
        (lambda x: x.loc[[0, 1, 1]], "line 4: step 1 comes twice"),
        (lambda x: x.assign(obs_3=x.obs_3.mask(x.index == 6)), "line 8: obs_3 is empty"),
        (lambda x: x.assign(action_1=x.action_1.mask(x.index == 6, np.inf)), "line 8: action_1 is 'inf'"),
        (lambda x: x.drop(columns="obs_4"), "none numbered 4"),
        (lambda x: x.assign(terminated=x.index == 1), "line 3: terminated is set, but its episode goes on"),
        (lambda x: x.filter(regex="^(?!obs)"), "--columns=obs=A,B,C"),
        (lambda x: x[["step"]].assign(obs=[np.zeros(2000)] * len(x)), "line 2: obs is not a whole list"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, change, message):
    change(frame()).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=message):
        load_demos(tmp_path / "log.csv")


def test_own_column_names_are_mapped_and_reordered(tmp_path, capsys):
    names = {"episode": "Trial", "obs_0": "x (m)", "obs_5": "Speed", "action_1": "torque"}
    frame().filter(regex="^(?!next)").rename(columns=names).to_csv(tmp_path / "log.csv")
    flags = ["--columns=obs=speed,x (m)", "--columns=action=torque", "--columns=episode=trial", "--exclude=0"]
    assert main(["convert", str(tmp_path / "log.csv"), *flags, f"--out={tmp_path / 'a.npz'}"]) == 0
    demos = load_demos(tmp_path / "a.npz")
    np.testing.assert_array_equal(demos.observations[:2], OBS[1][:2, [5, 0]])
    assert (demos.episodes, demos.actions.shape[1]) == (10, 1)
    assert "Dropped" in capsys.readouterr().out


def test_episodes_steps_and_entries_are_chosen():
    demos = load_demos(
        FLAT, episodes="3,0-2", exclude=[0, 2], trim="1:-1", columns={"obs": "11,0-1", "action": []}
    )
    expected = np.concatenate([OBS[3][1:4], OBS[1][1:2]])[:, [11, 0, 1]]
    np.testing.assert_array_equal(demos.observations, expected)
    np.testing.assert_allclose(demos.returns, [REWS[3][1:4].sum(), REWS[1][1]], rtol=1e-5)
    assert (demos.actions, demos.terminals.any()) == (None, False)  # The terminal was trimmed away.
    assert load_demos(FLAT, trim=slice(1, None)).terminals.sum() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episodes": "11"}, "episodes 0 to 10, and none is 11"),
        ({"exclude": "0-10"}, "No episode"),
        ({"trim": "5"}, "FIRST:END"),
        ({"trim": "9:"}, "leaves no step"),
        ({"columns": {"obs": [12]}}, "from 0 to 11, not 12"),
        ({"columns": {"ob": [1]}}, "Did you mean 'obs'"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        load_demos(FLAT, **options)


def test_inspect_points_out_the_one_odd_episode():
    demos = load_demos("cheetah_run")
    assert unusual_episodes(demos) == {}
    demos.observations[3000:4000, 2] += 5  # A sensor that was not zeroed, in a file without rewards.
    found = jaxgac.inspect_demos(demos.arrays() | {"rewards": None})
    assert found.unusual == {3: "its observations differ, most in entry 2"}
    assert "--exclude=3" in str(found)
    assert ("cheetah_run" in found.tasks, "walker_walk" in found.tasks, found.return_mean) == (
        True,
        False,
        None,
    )
