import chex
import jax
import numpy as np
import pytest

from jaxgac import InputError, make_env
from tests.helpers import counter_task

pytestmark = pytest.mark.parametrize("backend", ["native", "mjx"])


def roll(env, seed, length):
    action = np.zeros((env.num_envs, 2), np.float32)
    return jax.lax.scan(
        lambda state, _: env.step(state, action), env.reset(jax.random.key(seed)), length=length
    )[1]


def test_the_last_observation_survives_the_restart(backend):
    steps = roll(make_env(counter_task(), 3, backend), 0, 15)
    np.testing.assert_allclose(steps.observation[:, 0, 0], np.tile(np.arange(5), 3), atol=1e-5)
    np.testing.assert_allclose(steps.next_observation, steps.observation + np.array([1, 0]), atol=1e-5)
    np.testing.assert_array_equal(steps.truncated, steps.step == 4)


def test_every_episode_has_its_own_start_and_a_seed_repeats_them(backend):
    env = make_env(counter_task(), 2, backend)
    first, again, other = (np.asarray(roll(env, seed, 50).observation[::5, :, 1]) for seed in (0, 0, 1))
    assert len(np.unique(first)) == 20
    np.testing.assert_array_equal(first, again)
    assert not np.isin(other, first).any()


def test_a_step_keeps_the_states_types(backend):
    env = make_env(counter_task(), 2, backend)
    state = env.reset(jax.random.key(0))
    after, step = env.step(state, np.zeros((2, 2), np.float64))
    chex.assert_trees_all_equal_shapes_and_dtypes(state, after)
    assert not any(leaf.weak_type for leaf in jax.tree.leaves((state, after)))
    assert step.observation.dtype == step.action.dtype == step.reward.dtype == np.float32


def test_unit_actions_reach_each_dimensions_bounds(backend):
    spec = make_env(counter_task(), 1, backend).spec
    ends = spec.to_task_units(np.array([[-1, -1], [1, 1]], np.float32))
    np.testing.assert_allclose(ends, [[-2, -1], [2, 1.1]], rtol=1e-6)
    np.testing.assert_allclose(spec.from_task_units(ends), [[-1, -1], [1, 1]], rtol=1e-6)


def test_misspelt_names_get_the_nearest(backend):
    with pytest.raises(InputError, match="Did you mean 'cheetah_run'"):
        make_env("cheeta-run", backend=backend)
    with pytest.raises(InputError, match=f"Did you mean '{backend}'"):
        make_env("cheetah_run", backend=backend.upper())
