import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxgac.data.replay import Replay, n_step_batch
from jaxgac.types import Window
from tests.helpers import transitions

ENVS, ROWS = 3, 8
add = jax.jit(Replay.add)
sample = jax.jit(Replay.sample, static_argnums=(2, 3, 4))


def filled(ends):
    """A buffer whose observations are (time, environment). `ends` is [time, environment]."""
    step, replay = np.zeros(ENVS, int), None
    for time, ended in enumerate(ends):
        now = np.stack([np.full(ENVS, time), np.arange(ENVS)], 1)
        row = transitions(now, now + np.array([1, 0]), truncated=ended, step=step)
        replay = add(replay or Replay.empty(row, ROWS * ENVS), row)
        step = np.where(ended, 0, step + 1)
    return replay


histories = st.lists(st.lists(st.booleans(), min_size=ENVS, max_size=ENVS), min_size=1, max_size=30).map(
    np.array
)


@given(histories)
def test_windows_stay_in_one_episode_and_in_the_kept_rows(ends):
    window = jax.device_get(sample(filled(ends), jax.random.key(0), 600, 3, None))
    kept = range(max(len(ends) - ROWS, 0), len(ends))
    firsts = {tuple(row) for row in window.transitions.observation[:, 0].astype(int).tolist()}
    assert firsts == {(time, env) for time in kept for env in range(ENVS)}
    for observations, valid in zip(window.transitions.observation.astype(int), window.valid, strict=True):
        time, env = observations[0]
        expected = [time + k < len(ends) and not ends[time : time + k, env].any() for k in range(3)]
        assert valid.tolist() == expected
        assert observations[valid].tolist() == [[time + k, env] for k in range(sum(expected))]


@given(histories)
def test_starts_are_the_first_steps_of_episodes_even_once_overwritten(ends):
    starts = jax.jit(Replay.sample_starts, static_argnums=2)(filled(ends), jax.random.key(0), 2000)
    expected = np.argwhere(np.vstack([np.ones(ENVS, bool), ends[:-1]]))
    np.testing.assert_array_equal(np.unique(starts.observation, axis=0), expected)


def test_recent_limits_sampling_to_the_newest_rows():
    window = sample(filled(np.zeros((13, ENVS), bool)), jax.random.key(0), 200, 1, 2 * ENVS)
    assert np.unique(window.transitions.observation[..., 0]).tolist() == [11, 12]


def test_n_step_sums_bootstrap_after_a_time_limit_but_not_after_a_terminal():
    flags = np.zeros((3, 3), bool)
    terminated, truncated = flags.copy(), flags.copy()
    truncated[1, 1] = terminated[2, 0] = True
    steps = transitions(
        np.arange(9), np.arange(9) + 1, terminated=terminated.ravel(), truncated=truncated.ravel()
    )
    steps = jax.tree.map(lambda x: jax.numpy.asarray(x).reshape(3, 3, *x.shape[1:]), steps)
    valid = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 0]], bool)
    rewards = np.array([[1, 2, 4], [1, 2, np.nan], [7, np.nan, np.nan]], np.float32)

    batch = n_step_batch(Window(steps, valid), rewards, 0.5)
    assert batch.reward.tolist() == [3, 2, 7]
    assert batch.discount.tolist() == [0.125, 0.25, 0]
    assert batch.observation.ravel().tolist() == [0, 3, 6]
    assert batch.next_observation.ravel().tolist() == [3, 5, 7]


def test_adding_rows_in_a_loop_copies_no_ring():
    row = transitions(np.zeros((ENVS, 20)), np.zeros((ENVS, 20)))._replace(failed=np.zeros(ENVS, bool))
    replay = jax.eval_shape(lambda: Replay.empty(row, 10**6))
    fill = jax.jit(lambda *x: jax.lax.scan(lambda old, row: (old.add(row), None), *x)[0], donate_argnums=0)
    compiled = fill.lower(replay, jax.tree.map(lambda x: np.stack([x] * 4), row)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < replay.transitions.truncated.size
