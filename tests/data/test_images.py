import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgac import InputError, load_demos
from jaxgac.data import Replay, expert_replay
from jaxgac.data.images import fit_images, rendered
from jaxgac.training.trainer import dry_run
from jaxgac.types import EnvSpec, Transition
from tests.data.test_replay import ENVS, ROWS, add, histories

SPEC = EnvSpec((("pixels", 144),), (-1,), (1,), 5, image=(9, 4, 4))


def stacks(numbers):
    """[..., frames] -> images that are each filled with one number."""
    return np.uint8(np.repeat(numbers, 3, -1)[..., None, None] * np.ones((4, 4)))


@jax.jit
def drawn(replay):
    key = jax.random.key(0)
    return [replay.with_images(x) for x in (replay.sample(key, 300).at(0), replay.sample_starts(key, 100))]


@given(histories, st.data())
def test_rebuilt_stacks_are_the_environments_at_starts_after_wrapping_and_after_failures(ends, data):
    step, replay, given_rows = np.zeros(ENVS, np.int32), None, {}
    shown = np.zeros((ENVS, 3))
    for time, ended in enumerate(ends):
        names = np.float32(time * ENVS + np.arange(ENVS) + 1)
        shown = np.where(step[:, None] == 0, 100 + names[:, None], shown)
        after, failed = (
            np.hstack([shown[:, 1:], names[:, None]]),
            ended & (time > 0) & data.draw(st.booleans()),
        )
        row = Transition(
            stacks(shown), names[:, None], None, stacks(after), ended & False, ended, step, failed
        )
        replay = add(replay or Replay.empty(row, ROWS * ENVS, 5), row)
        given_rows |= {names[env]: (shown[env], after[env], step[env]) for env in np.flatnonzero(~failed)}
        step, shown = np.where(ended, 0, step + 1), after
    assert (replay.frames.ring.dtype, replay.frames.ring.shape) == (np.uint8, (ROWS + 1 + 4, ENVS, 3, 4, 4))
    anywhere, _ = jax.device_get(drawn(replay))
    before, after, step = zip(*(given_rows[name] for name in anywhere.action[:, 0]), strict=True)
    np.testing.assert_array_equal(anywhere.observation, stacks(before))
    np.testing.assert_array_equal(anywhere.next_observation, stacks(after))
    np.testing.assert_array_equal(anywhere.step, step)


def test_full_episodes_keep_the_whole_buffer_and_only_starts_whose_frames_are_left():
    replay = None
    for time in range(23):
        step, same = np.full(ENVS, time % 5, np.int32), np.ones((ENVS, 1))
        shown = same * np.maximum(np.arange(-2, 2) + time % 5, 0) + 10 * (time // 5)
        row = Transition(
            stacks(shown[:, :3]),
            np.float32(time * same),
            None,
            stacks(shown[:, 1:]),
            step < 0,
            step == 4,
            step,
        )
        replay = add(replay or Replay.empty(row, ROWS * ENVS, 5), row)
    anywhere, starts = drawn(replay)
    assert np.unique(anywhere.action).tolist() == list(range(23 - ROWS, 23))
    assert np.unique(starts.observation).tolist() == [30, 40]


def test_every_second_step_is_drawn_with_its_mean_action_and_whole_reward():
    time = np.float32([0, 1, 2, 3, 4, 10, 11])[:, None]
    flags = {"terminals": time == 4, "timeouts": time == 11}
    demos = load_demos(
        {
            "observations": time,
            "next_observations": time + 1,
            "qpos": time,
            "next_qpos": time + 1,
            "actions": time / 20,
            "rewards": time,
            **flags,
        }
    )
    images = rendered(demos, stacks, SPEC, 2)
    np.testing.assert_array_equal(
        images.observations, stacks([[0, 0, 0], [0, 0, 2], [0, 2, 4], [10, 10, 10]])
    )
    np.testing.assert_array_equal(
        images.next_observations, stacks([[0, 0, 2], [0, 2, 4], [2, 4, 5], [10, 10, 12]])
    )
    np.testing.assert_allclose(images.actions[:, 0] * 20, [0.5, 2.5, 4, 10.5], rtol=1e-6)
    assert (images.returns.tolist(), images.terminals.tolist(), images.qpos) == ([10, 21], [0, 0, 1, 0], None)

    store = expert_replay(images, SPEC)
    whole = store.with_images(store.frames.address(store.transitions, np.zeros((4, 1), int)))
    np.testing.assert_array_equal(whole.observation[:, 0], images.observations)
    np.testing.assert_array_equal(whole.next_observation[:, 0], images.next_observations)
    assert len(store.frames.ring) == 4 + 2 * 3

    single = {
        name: np.moveaxis(getattr(images, name)[:, -3:], 1, -1)
        for name in ("observations", "next_observations")
    }
    restacked = fit_images(dataclasses.replace(images, **single), SPEC)
    assert restacked.sha256() == images.sha256()


def test_drq_v2_files_load_and_other_sizes_and_renderers_are_refused_by_name(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(5, 9, 84, 84), dtype=np.uint8)
    path, rest = tmp_path / "20220101T000000_0_4.npz", np.zeros((5, 1), np.float32)
    np.savez(path, observation=frames, action=rest, reward=rest, discount=rest + 1)
    request = {"task": "cartpole_swingup", "obs": "pixels", "demos": tmp_path}
    with pytest.raises(InputError, match=r"are 84 x 84 .* this run's are 32 x 32"):
        dry_run(**request)
    with pytest.raises(InputError, match=r"renderer of .* is gl, and this run's is raycast"):
        dry_run(**request, overrides={"pixels.size": 84})
    with pytest.raises(InputError, match="add --obs=pixels"):
        dry_run(**request | {"obs": "state"})
    with pytest.raises(InputError, match="neither images nor the joint positions"):
        dry_run(**request | {"demos": {"observations": np.zeros((5, 5)), "actions": rest}})
    with pytest.raises(InputError, match="Give uint8 images"):
        fit_images(load_demos({"observations": frames / 255}), SPEC)
    kept = fit_images(load_demos(tmp_path), dataclasses.replace(SPEC, image=(9, 84, 84)))
    np.testing.assert_array_equal(kept.next_observations, frames[1:])
