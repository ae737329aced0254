"""Each task on each backend against dm_control itself."""

import jax
import mujoco
import numpy as np
import pytest
from dm_control import suite

from jaxgac import make_env
from jaxgac.envs import registry
from jaxgac.types import entries
from tests.helpers import on_both_backends

TASKS = [name for name in registry.TASKS if "_" in name and ":" not in name]
SAMPLES = 48
# Positions and rewards, then velocities, which reach 30 and change by as much in a step. Both backends hold
# the state in float32; MJX also computes in it.
TOLERANCES = {"native": (1e-5, 5e-4), "mjx": (1e-3, 2e-2)}


def flat(observation):
    return np.concatenate([np.ravel(part) for part in observation.values()])


def reference(task):
    return suite.load(*task.rsplit("_", 1), task_kwargs={"random": 0})


def state_of(task, physics):
    state = {name: getattr(physics.data, name) for name in ("qpos", "qvel", "act", "qacc_warmstart")}
    if task == "fish_swim":  # Our target rests on three slides.
        state = {name: np.pad(x, (0, 3 * (name != "act"))) for name, x in state.items()}
        state["qpos"][-3:] = physics.named.model.geom_pos["target"]
    return {name: x.astype(np.float32) for name, x in state.items()}


def reference_steps(task):
    """Steps of dm_control under random actions, from the start of an episode and from well into it."""
    env, rng, rows = reference(task), np.random.default_rng(0), []
    while len(rows) < SAMPLES:
        env.reset()
        for step in range(120):
            action = rng.uniform(env.action_spec().minimum, env.action_spec().maximum).astype(np.float32)
            before, result = state_of(task, env.physics), env.step(action)
            if step in (0, 5, 20, 50, 80, 119):
                after = {"observation": flat(result.observation), "reward": result.reward}
                rows.append((before, action, after | state_of(task, env.physics)))
    return jax.tree.map(lambda *x: np.stack(x), *rows)


@pytest.mark.parametrize(("task", "backend"), on_both_backends(TASKS, always_on_mjx=["walker_walk"]))
def test_one_step_equals_dm_control(task, backend):
    before, action, expected = reference_steps(task)
    env = make_env(task, SAMPLES, backend)
    state = make_env(task, SAMPLES, "native").reset(jax.random.key(0))
    state, step = env.advance(state._replace(physics=state.physics._replace(**before)), action)

    slow, fast = TOLERANCES[backend]
    np.testing.assert_allclose(state.physics.qpos, expected["qpos"], atol=slow)
    np.testing.assert_allclose(state.physics.qvel, expected["qvel"], atol=fast)
    np.testing.assert_allclose(step.reward, expected["reward"], atol=slow)
    for name, _ in env.spec.observation_layout:
        part = entries(env.spec.observation_layout, name)
        still = name in ("position", "orientations", "height", "joint_angles", "upright", "target")
        np.testing.assert_allclose(
            step.next_observation[:, part], expected["observation"][:, part], atol=slow if still else fast
        )


@pytest.mark.parametrize("task", ["ball_in_cup_catch", "finger_spin", "quadruped_run"])
def test_episodes_start_clear_of_contact_but_only_just(task):
    model, poses = registry.TASKS[task]().model, make_env(task, 300).reset(jax.random.key(0)).physics.qpos
    data = mujoco.MjData(model)

    def touches(qpos):
        data.qpos = qpos
        mujoco.mj_forward(model, data)
        return (data.contact.dist < -1e-3).any()

    assert not any(map(touches, poses))
    if task == "quadruped_run":
        assert all(map(touches, poses.at[:, 2].add(-0.012)))


@pytest.mark.parametrize("task", TASKS)
def test_spec_and_start_states_match_dm_control(task):
    original, env = reference(task), make_env(task, 400, "native")
    layout = tuple((name, int(np.prod(spec.shape))) for name, spec in original.observation_spec().items())
    assert env.spec.observation_layout == layout
    assert env.spec.action_low == tuple(original.action_spec().minimum)
    assert env.spec.action_high == tuple(original.action_spec().maximum)

    theirs = np.stack([flat(original.reset().observation) for _ in range(400)])
    ours = np.asarray(env.reset(jax.random.key(0)).observation)
    assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 0.3 * theirs.std(0) + 1e-5).all()
    np.testing.assert_allclose(*np.percentile([ours, theirs], [10, 90], axis=1).swapaxes(0, 1), atol=0.3)
    np.testing.assert_allclose(np.median(ours.std(0)), np.median(theirs.std(0)), rtol=0.3)


def test_walker_observation_is_orientations_height_velocity():
    env = make_env("walker_walk")
    assert env.spec.observation_layout == (("orientations", 14), ("height", 1), ("velocity", 9))
    assert env.reset(jax.random.key(0)).observation[0, 14] == pytest.approx(1.3)


def test_a_whole_episode_ends_in_a_time_limit_and_has_no_terminal():
    env = make_env("cartpole_swingup")
    action = np.zeros((1, 1), np.float32)
    _, steps = jax.lax.scan(
        lambda state, _: env.step(state, action), env.reset(jax.random.key(0)), length=1001
    )
    assert not steps.terminated.any()
    assert np.flatnonzero(steps.truncated).tolist() == [999]
