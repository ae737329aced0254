"""Gymnasium, brax and pure JAX environments, and a user's own MJCF model."""

import brax.envs
import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import jaxgac
from examples import arm
from jaxgac import InputError, make_env
from tests.helpers import Counter


def roll(env, length, action=0.0, seed=0):
    action = np.full((env.num_envs, env.spec.action_size), action, np.float32)
    return jax.lax.scan(
        lambda state, _: env.step(state, action), env.reset(jax.random.key(seed)), length=length
    )[1]


def test_three_episodes_of_five_steps_are_fifteen_transitions():
    env = make_env(Counter, 2)
    assert env.spec.observation_layout == (("steps", 1), ("lane", 1))
    steps = roll(env, 15)
    np.testing.assert_array_equal(steps.observation[:, 1, 0], np.tile(np.arange(5), 3))
    np.testing.assert_array_equal(steps.next_observation, steps.observation + np.array([1, 0]))
    np.testing.assert_array_equal(steps.truncated, steps.step == 4)
    assert not steps.terminated.any()
    assert len(np.unique(steps.observation[..., 1])) == 6
    np.testing.assert_array_equal(roll(env, 15).observation, steps.observation)


def test_only_the_environment_that_ended_starts_again():
    env = make_env(Counter, 2)
    state, _ = env.step(env.reset(jax.random.key(0)), np.zeros((2, 1)))
    state, step = env.step(state, np.array([[3.0], [0.0]]))
    assert (step.terminated.tolist(), step.truncated.tolist()) == ([True, False], [False, False])
    assert (step.next_observation[:, 0].tolist(), state.observation[:, 0].tolist()) == ([2, 2], [0, 2])


def test_the_pendulum_follows_gymnasiums_own():
    env, reference = make_env("gymnasium/Pendulum-v1"), gymnasium.make("Pendulum-v1")
    assert (env.spec.action_high, env.spec.episode_length) == ((2,), 200)
    steps = jax.tree.map(lambda x: np.asarray(x)[:, 0], roll(env, 5, 1.5))
    reference.reset()
    cos, sin, speed = steps.observation[0]
    reference.unwrapped.state = np.array([np.arctan2(sin, cos), speed])
    for observation, reward in zip(steps.next_observation, steps.reward, strict=True):
        expected = reference.step(np.array([1.5], "f"))
        np.testing.assert_allclose([*observation, reward], [*expected[0], expected[1]], atol=1e-4)


def test_a_brax_pendulum_falls_and_starts_afresh():
    steps = roll(make_env("brax/inverted_pendulum"), 40, 0.3)
    (ends, _), angles = np.nonzero(steps.terminated), steps.next_observation[:, 0, 1]
    np.testing.assert_array_equal(steps.terminated[:, 0], np.abs(angles) > 0.2)
    starts = np.asarray(steps.observation[ends[:-1] + 1, 0])
    assert len(np.unique(starts, axis=0)) == len(starts) > 1
    assert np.abs(starts).max() < 0.02


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x == "hopper" else pytest.mark.exhaustive) for x in brax.envs._envs]
)
def test_every_brax_environment_steps_or_is_refused(name):
    if name == "swimmer":  # Once brax mends it, the refusal can go.
        raw = brax.envs.get_environment(name)
        with pytest.raises(TypeError, match="a_min"):
            jax.eval_shape(lambda: roll(make_env(lambda: raw), 1))
        with pytest.raises(InputError, match="Swimmer-v5"):
            make_env("brax/swimmer")
        return
    env = make_env(f"brax/{name}")
    assert jax.eval_shape(lambda: roll(env, 2)).next_observation.shape == (2, 1, env.spec.observation_size)


def test_a_step_may_change_its_state_in_place():
    def step(state, action, key):
        state.update(x=state["x"] + 2, bonus=1.0)
        return state

    task = jaxgac.envs.JaxTask(
        lambda key: {"x": 0.0, "bonus": 0.0},
        step,
        lambda state: state["x"],
        [-1],
        [1],
        reward=lambda state, action: state["bonus"],
        potential=lambda state: state["x"],
    )
    np.testing.assert_array_equal(roll(make_env(lambda: task), 2).reward, [[3], [3]])


def test_an_own_model_runs_alike_on_both_backends():
    native, mjx = (
        jaxgac.record(make_env("examples.arm:task", 3, name), arm.demonstrator) for name in ("native", "mjx")
    )
    np.testing.assert_allclose(mjx.observations, native.observations, atol=2e-3)
    assert (native.rewards, native.lengths.tolist()) == (None, [150] * 3)
    np.testing.assert_allclose(native.observations[-1], [0.179, 1.543, 0, 0], atol=0.01)


class Unbounded(Counter):
    action_space = spaces.Box(-np.inf, np.inf, (1,))


@pytest.mark.parametrize(
    ("task", "backend", "message"),
    [
        ("gymnasium/CartPole-v1", "auto", "needs continuous ones"),
        ("gymnasium/Pendulm-v1", "auto", "Did you mean: `Pendulum`"),
        ("gymnasium/Pendulum-v1", "mjx", "only on its own gymnasium backend"),
        ("Pendulum-v1", "auto", "write gymnasium/Pendulum-v1"),
        ("brax/hoper", "auto", "Did you mean 'hopper'"),
        ("nowhere:make", "auto", "Cannot load the task nowhere:make"),
        ("builtins:dict", "auto", "must give a jaxgac.envs.Task"),
        (Unbounded, "auto", "finite range for each action"),
        (Counter(), "auto", "a new environment each time"),
    ],
)
def test_unusable_tasks_are_refused(task, backend, message):
    with pytest.raises(InputError, match=message):
        make_env(task, backend=backend)
