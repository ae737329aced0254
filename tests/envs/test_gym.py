"""`-v5` against Gymnasium itself, and `-v2` against what OPOLO's authors recorded."""

import gymnasium
import jax
import mujoco
import numpy as np
import pytest

from jaxgac import InputError, load_demos, make_env
from jaxgac.envs import TASKS
from tests.helpers import on_both_backends

SAMPLES = 64
# Each task's tag in the authors' file names, its total mass under mujoco-py, and its unobserved positions.
RECORDED = {
    "Ant": (5400, 0.87871, 2),
    "HalfCheetah": (6000, 14, 1),
    "Hopper": (3500, 15.265, 1),
    "InvertedDoublePendulum": (9100, 17.6314, 0),
    "InvertedPendulum": (900, 14.32017, 0),
    "Swimmer": (300, 103.67256, 2),
    "Walker2d": (3500, 22.69801, 1),
}


def step_from(task, backend, action, **fields):
    state = make_env(task, len(action), "native").reset(jax.random.key(0))
    physics = state.physics._replace(**{name: np.asarray(x, np.float32) for name, x in fields.items()})
    return make_env(task, len(action), backend).advance(state._replace(physics=physics), action)[1]


def reference_steps(task, cone):
    """Steps of Gymnasium under random actions: every third, and all that end an episode."""
    env, rows, count = gymnasium.make(task).unwrapped, [], 0
    env.model.opt.cone = cone
    env.reset(seed=0)
    env.action_space.seed(0)
    while len(rows) < SAMPLES:
        before = {name: getattr(env.data, name).copy() for name in ("qpos", "qvel", "qacc_warmstart", "xpos")}
        action, count = env.action_space.sample(), count + 1
        observation, reward, terminated, *_ = env.step(action)
        if terminated or count % 3 == 0:
            rows.append((before, action, observation, reward, terminated))
        if terminated:
            env.reset()
    return jax.tree.map(lambda *x: np.stack(x), *rows)


@pytest.mark.parametrize(("name", "backend"), on_both_backends(RECORDED, always_on_mjx=[]))
def test_one_step_equals_gymnasium(name, backend):
    task = TASKS[f"{name}-v5"]()
    if (name, backend) == ("Ant", "mjx"):
        # MJX turns a steep capsule's friction pyramid another way. A round cone has no way to turn.
        task.model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    before, action, observation, reward, terminated = reference_steps(f"{name}-v5", task.model.opt.cone)
    step = step_from(task, backend, action, **before)
    tolerance = {"native": 1e-3, "mjx": 2e-2}[backend]
    np.testing.assert_allclose(step.next_observation, observation, atol=tolerance)
    np.testing.assert_allclose(step.reward, reward, atol=tolerance / 4)
    np.testing.assert_array_equal(step.terminated, terminated)
    assert terminated.any() == (name not in ("HalfCheetah", "Swimmer"))


@pytest.mark.parametrize("name", RECORDED)
def test_spec_and_start_states_match_gymnasium(name):
    reference, env = gymnasium.make(f"{name}-v5"), make_env(f"{name}-v5", 400)
    assert env.spec.action_high == tuple(reference.action_space.high)
    assert env.spec.episode_length == reference.spec.max_episode_steps
    theirs = np.stack([reference.reset(seed=seed)[0] for seed in range(400)])
    ours = np.asarray(env.reset(jax.random.key(0)).observation)
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 0.3 * theirs.std(0) + 1e-5).all()
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.25, atol=1e-6)


def recorded(data_file, name):
    return load_demos(data_file(f"opolo/expert_data_no_img_{name}_scores_{RECORDED[name][0]}_episodes_4.npz"))


def state_of(name, observations):
    model, unseen = TASKS[f"{name}-v2"]().model, RECORDED[name][2]
    if name == "InvertedDoublePendulum":
        angles = np.arctan2(observations[:, 1:3], observations[:, 3:5])
        return {"qpos": np.hstack([observations[:, :1], angles]), "qvel": observations[:, 5:8]}
    whole = np.pad(observations, ((0, 0), (unseen, 0)))
    return {"qpos": whole[:, : model.nq], "qvel": whole[:, model.nq : model.nq + model.nv]}


@pytest.mark.parametrize(("name", "backend"), on_both_backends(RECORDED, always_on_mjx=[]))
def test_v2_repeats_the_recorded_transitions(name, backend, data_file):
    assert TASKS[f"{name}-v2"]().model.body_mass.sum() == pytest.approx(RECORDED[name][1], abs=1e-5)
    demos = recorded(data_file, name)
    clipped = (np.abs(np.hstack([demos.observations, demos.next_observations])) == 10).any(1)
    demos = demos.take(np.flatnonzero(~clipped)[::7])
    state = state_of(name, demos.observations)
    xpos = np.zeros((demos.transitions, TASKS[f"{name}-v2"]().model.nbody, 3))
    step = step_from(f"{name}-v2", backend, demos.actions, **state, xpos=xpos)

    error = np.linalg.norm(step.next_observation - demos.next_observations, axis=1)
    # The pendulum comes to rest, where a step is smaller than float32 can show.
    error /= np.linalg.norm(demos.next_observations - demos.observations, axis=1) + 1e-3
    # Today's physics is wrong by 0.5% to 18% at the median.
    assert np.percentile(error, 90) < {"native": 2e-4, "mjx": 1e-3}[backend]
    assert np.median(np.abs(step.reward - demos.rewards)) < 1e-3
    assert not step.terminated.any()


def test_swimmer_v2_replays_a_whole_recorded_episode(data_file):
    demos, env = recorded(data_file, "Swimmer").select([0]), make_env("Swimmer-v2")
    state = env.reset(jax.random.key(0))
    state = state._replace(physics=state.physics._replace(**state_of("Swimmer", demos.observations[:1])))
    _, steps = jax.lax.scan(env.step, state, demos.actions[:, None])
    assert steps.reward.sum() == pytest.approx(demos.rewards.sum(), abs=0.02)


def test_only_v2_pays_for_the_step_that_ends_an_episode():
    falling = {"qpos": [[0, 0.19]], "qvel": [[0, 2]]}
    old, new = (step_from(f"InvertedPendulum-v{n}", "native", np.zeros((1, 1)), **falling) for n in (2, 5))
    assert (old.terminated, old.reward, new.terminated, new.reward) == (True, 1, True, 0)


def test_another_version_is_refused_with_those_that_are_built_in():
    with pytest.raises(InputError, match=r"Hopper-v2 and Hopper-v5 are built in.*gymnasium/Hopper-v4"):
        make_env("Hopper-v4")
