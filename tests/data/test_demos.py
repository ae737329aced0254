import dataclasses

import jax
import numpy as np
import pytest

from jaxgac import InputError, load_demos, make_env
from jaxgac.data.demos import bundled_demos
from jaxgac.data.expert import expert_replay, fit_to_task, remarks
from jaxgac.types import EnvSpec, entries
from tests.helpers import assert_same_bits

SPEC = EnvSpec((("x", 2),), (-2.0,), (2.0,), 1000, terminates=True)


def arrays(**changes):
    """Episodes of 3, 2 and 2 steps, ending in a time limit, a terminal and the end of the log."""
    observations = np.array([[0, 0], [1, 0], [2, 0], [0, 1], [1, 1], [0, 2], [1, 2]]) / 3
    contents = {
        "observations": observations,
        "next_observations": observations + np.array([1 / 3, 0]),
        "actions": np.linspace(-2, 2, 7)[:, None],
        "rewards": np.arange(7.0),
        "terminals": np.arange(7) == 4,
        "timeouts": np.arange(7) == 2,
    } | changes
    return {key: value for key, value in contents.items() if value is not None}


def test_a_file_written_with_numpy_loads_and_saves(tmp_path):
    np.savez(tmp_path / "a.npz", **arrays(), infos=np.array([{}], object))
    demos = load_demos(tmp_path / "a.npz")
    assert (demos.episodes, demos.transitions, demos.returns.tolist()) == (3, 7, [3, 7, 11])
    assert load_demos(tmp_path / "a.npz", num_demos=2).returns.tolist() == [3, 7]
    demos.save(tmp_path / "b.npz")
    assert_same_bits(load_demos(tmp_path / "b.npz").arrays(), demos.arrays())


def test_learners_get_unit_actions_step_counts_and_no_reward():
    steps = expert_replay(load_demos(arrays()), SPEC).transitions
    np.testing.assert_allclose(steps.action.ravel(), np.linspace(-1, 1, 7), atol=1e-6)
    assert steps.step.ravel().tolist() == [0, 1, 2, 0, 1, 0, 1]
    assert np.flatnonzero(steps.terminated).tolist() == [4]
    assert np.flatnonzero(steps.truncated).tolist() == [2, 6]
    assert steps.reward is None


def test_windows_do_not_bridge_dropped_rows():
    gappy = {key: np.delete(value, 1, 0) for key, value in arrays().items()}
    assert np.flatnonzero(expert_replay(load_demos(gappy), SPEC).transitions.truncated).tolist() == [0, 1, 5]


def test_number_types_and_column_vectors_change_nothing():
    plain = load_demos(arrays())
    other = load_demos({key: value.astype(np.float32).reshape(7, -1) for key, value in arrays().items()})
    assert plain.sha256() == other.sha256() != load_demos(arrays(actions=np.zeros(7))).sha256()
    assert_same_bits(
        *(expert_replay(demos, SPEC).sample(jax.random.key(0), 8, 2) for demos in (plain, other))
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": None}, "lacks observations"),
        ({"actions": np.zeros((6, 1))}, r"actions has shape \(6, 1\) but observations has \(7, 2\)"),
        ({"next_observations": np.zeros((7, 3))}, r"\(7, 3\) but observations has \(7, 2\)"),
        ({"rewards": np.where(np.arange(7) == 5, np.nan, 0)}, "row 5 of rewards holds nan"),
        ({"terminals": np.arange(7)}, "row 2 of terminals holds 2"),
        ({"observations": np.zeros((0, 2))}, "one row for each transition"),
        ({"actions": np.array(list("abcdefg"))}, "not an array of numbers"),
        ({"actions": np.array([{}] * 7, object)}, "Cannot read"),
        ({"format_version": 2}, "format version 2"),
        ({"actions": np.full((7, 1), 2.5)}, r"row 0 is 2.5, outside toy's bounds \[-2, 2\]"),
        ({"actions": np.zeros((7, 4))}, r"shape \(4,\), but toy needs \(1,\)"),
    ],
)
def test_bad_contents_are_refused_with_the_file_and_the_cause(tmp_path, changes, message):
    np.savez(tmp_path / "bad.npz", **arrays(**changes))
    with pytest.raises(InputError, match=message) as error:
        fit_to_task(load_demos(tmp_path / "bad.npz"), "toy", SPEC)
    assert "bad.npz" in str(error.value)


def test_missing_and_cut_files_are_refused(tmp_path):
    path = tmp_path / "a.npz"
    with pytest.raises(InputError, match="does not exist"):
        load_demos(path)
    np.savez(path, **arrays())
    for contents in (path.read_bytes()[:-40], b""):
        path.write_bytes(contents)
        with pytest.raises(InputError, match=r"not a whole \.npz"):
            load_demos(path)
    with pytest.raises(InputError, match="from 1 to 3, not 4"):
        load_demos(arrays(), num_demos=4)


def test_another_task_and_terminals_that_a_task_cannot_have_are_reported():
    demos, endless = (
        load_demos(arrays(task="other", backend="mjx", action_repeat=2)),
        dataclasses.replace(SPEC, terminates=False),
    )
    task, backend, repeat, terminals = remarks(demos, "toy", "native", endless)
    assert "was other, and this run's is toy" in task
    assert "was mjx, and this run's is native" in backend
    assert "was 2, and this run's is 1" in repeat
    assert "ends only by its time limit" in terminals
    steps = expert_replay(demos, endless).transitions
    assert (steps.terminated.any(), np.flatnonzero(steps.truncated).tolist()) == (False, [2, 4, 6])


@pytest.mark.parametrize("task", bundled_demos())
def test_bundled_demonstrations_are_expert_episodes_of_the_task(task):
    demos = load_demos(task)
    assert (demos.episodes, demos.transitions, demos.task) == (10, 10_000, task)
    least = {"cartpole_swingup": 850, "cheetah_run": 800, "walker_stand": 950, "walker_walk": 950}
    least |= {"quadruped_run": 850, "fish_swim": 750}
    assert demos.return_mean >= least.get(task, 900)
    assert np.argsort(demos.returns).tolist().index(0) in (4, 5)  # The first is typical.

    if task == "quadruped_run":  # Its observation does not hold all of its velocity.
        np.testing.assert_array_equal(demos.observations[:, :16], demos.qpos[:, 7:])
        return

    # Replaying stored positions, velocities and actions gives the stored successors and rewards.
    rows, env = np.arange(0, 10_000, 101), make_env(task, 100, "native")
    state, qpos = env.reset(jax.random.key(0)), demos.qpos[rows]
    speeds = entries(env.spec.observation_layout, "velocity")
    # The target of fish_swim has joints too, which are at rest.
    qvel = state.physics.qvel.at[:, : len(speeds)].set(demos.observations[rows][:, speeds])
    physics = state.physics._replace(qpos=qpos, qvel=qvel)
    state, step = env.advance(state._replace(physics=physics), demos.actions[rows])
    np.testing.assert_allclose(step.next_observation, demos.next_observations[rows], atol=5e-3)
    np.testing.assert_allclose(step.reward, demos.rewards[rows], atol=1e-4)
    np.testing.assert_allclose(state.physics.qpos, demos.next_qpos[rows], atol=1e-4)
