"""The ray caster against MuJoCo's own rays, and both renderers against dm_control's images."""

import ctypes.util
import os
import subprocess
import sys

import jax
import mujoco
import numpy as np
import pytest

from examples import arm
from jaxgac import InputError, make_env
from jaxgac.envs import TASKS, PixelSettings
from jaxgac.envs.render import View
from tests.helpers import Counter, counter_task

SHAPES = """
<mujoco>
  <asset><mesh name="gem" vertex="1 0 0  -1 0 0  0 1 0  0 -1 0  0 0 1  0 0 -1" scale=".3 .3 .3"/></asset>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <camera pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
    <body>
      <joint type="ball"/>
      <geom type="sphere" size=".25" pos="-.7 0 .4" rgba="1 0 0 1"/>
      <geom type="capsule" size=".12 .3" pos="0 0 .4" euler="40 50 0" rgba="0 1 0 1"/>
      <geom type="ellipsoid" size=".1 .2 .35" pos=".6 .2 .4" euler="0 30 20" rgba="0 0 1 1"/>
      <geom type="cylinder" size=".2 .2" pos="-.6 0 -.4" euler="60 30 0" rgba="1 1 0 1"/>
      <geom type="box" size=".15 .2 .3" pos="0 -.2 -.2" euler="20 30 40" rgba="1 0 1 1"/>
      <geom type="mesh" mesh="gem" pos=".7 0 -.4" rgba="0 1 1 1"/>
      <geom type="sphere" size="2" rgba="1 1 1 0"/>
    </body>
    <geom type="sphere" size=".5" pos="0 -5 0"/>
  </worldbody>
  <actuator/>
</mujoco>"""


def raycast(model, size, *poses):
    return np.asarray(jax.jit(jax.vmap(View(model).renderer("raycast", size, size)))(np.float32(poses)), int)


def test_every_shape_covers_the_pixels_that_mujocos_rays_give_it():
    model, size = mujoco.MjModel.from_xml_string(SHAPES), 96
    data = mujoco.MjData(model)
    data.qpos[:] = 0.98, 0.1, 0, 0.172
    mujoco.mj_forward(model, data)
    lit = raycast(model, size, data.qpos)[0] > 40
    hits, place = (
        np.zeros((size, size, 1), np.int32),
        (np.arange(size) + 0.5 - size / 2) * 2 * np.tan(np.pi / 8) / size,
    )
    for row, column in np.ndindex(size, size):
        ray = np.array([place[column], 1, -place[row]])
        mujoco.mj_ray(model, data, data.cam_xpos[0], ray, None, True, -1, hits[row, column])
    for geom in range(1, 7):
        ours, theirs = (lit == model.geom_rgba[geom, :3, None, None]).all(0), hits[..., 0] == geom
        assert (ours & theirs).sum() / (ours | theirs).sum() > 0.8, mujoco.mjtGeom(model.geom_type[geom])


def test_a_picture_shows_the_model_where_it_is():
    images = raycast(arm.model, 120, [0, 0], [np.pi / 2, 0])
    centres = [np.argwhere(red > blue).mean(0) - 59.5 for red, _, blue in images]
    reach = 0.29 / 1.7 * 60 / np.tan(np.pi / 8)  # Of the arm's middle, through the camera.
    np.testing.assert_allclose(centres, [[0, reach], [-reach, 0]], atol=2)


@pytest.mark.parametrize(("task", "forward", "far"), [("walker_walk", 1, 40), ("Hopper-v2", 0, 500)])
def test_the_floor_shows_speed_however_far_the_body_goes(task, forward, far):
    model = TASKS[task]().model
    here, moved, away = raycast(
        model, 32, *(model.qpos0 + x * np.eye(model.nq)[forward] for x in (0, 0.2, far))
    )
    assert (np.abs(moved - here).max(0) > 8).sum() > 10
    assert away.mean() == pytest.approx(here.mean(), abs=2)


COMPARE = """
import jax, numpy as np
from dm_control import suite
from jaxgac import load_demos, make_env

for task in "walker_walk", "cartpole_swingup":
    view, physics = make_env(task).simulator.view, suite.load(*task.split("_")).physics
    physics.data.qpos[:] = qpos = load_demos(task).qpos[30]
    physics.forward()
    theirs, geoms = physics.render(84, 84, 0), physics.render(84, 84, 0, segmentation=True)[..., 0]
    drawn = [jax.jit(view.renderer(name, 84, 84))(qpos) for name in ("gl", "raycast")]
    gl, ours = np.moveaxis(np.array(drawn, int), 1, -1)
    assert np.abs(gl - theirs).mean() < 0.1, np.abs(gl - theirs).mean()
    warm = np.append(view.model.mat_rgba[view.model.geom_matid] @ [1, 0, -1, 0] > 0, False)
    body, seen = warm[geoms], ours[..., 0] > ours[..., 2]
    print((body & seen).sum() / (body | seen).sum(), np.abs(ours - theirs).mean())
"""


@pytest.mark.exhaustive
@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs the OSMesa library")
def test_gl_gives_dm_controls_images_and_raycast_their_silhouettes():
    done = subprocess.run(
        [sys.executable, "-c", COMPARE],
        env=os.environ | {"MUJOCO_GL": "osmesa"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    overlap, difference = np.loadtxt(done.stdout.splitlines()).T
    assert overlap.min() > 0.8
    assert difference.max() < 15


def test_what_cannot_be_drawn_is_refused_by_name():
    with pytest.raises(InputError, match=r"MUJOCO_GL to egl .* or osmesa"):
        make_env("walker_walk", pixels=PixelSettings("gl", 32, 3, 2))
    with pytest.raises(InputError, match="no MuJoCo model"):
        make_env(Counter, pixels=PixelSettings("raycast", 32, 3, 1))
    with pytest.raises(InputError, match=r"action_repeat \(2\) must divide the 5 steps"):
        make_env(counter_task(), pixels=PixelSettings("raycast", 32, 3, 2))


def test_actions_repeat_until_the_end_and_only_the_pose_is_seen():
    task = counter_task(6)._replace(terminated=lambda physics: physics.qpos[0] > 2.5)
    env, action = make_env(task, 2, pixels=PixelSettings("raycast", 8, 2, 2)), np.ones((2, 2), np.float32)
    start = env.reset(jax.random.key(0))
    state, first = env.advance(start, action)
    state, second = env.advance(state, action)
    assert (first.reward.tolist(), second.reward.tolist(), env.spec.episode_length) == ([2, 2], [1, 1], 3)
    assert (second.terminated.all(), state.physics.physics.qpos[0, 0]) == (True, 3)
    assert (start.observation.dtype, start.observation.shape) == (np.uint8, (2, 6, 8, 8))
    np.testing.assert_array_equal(start.observation[:, :3], start.observation[:, 3:])
    np.testing.assert_array_equal(first.next_observation[:, :3], start.observation[:, 3:])
    assert (first.next_observation[:, 3:] != start.observation[:, 3:]).any()
