"""Small problems with known answers, shared by the tests."""

import os
import subprocess
import sys

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from jaxgac.envs.task import Task
from jaxgac.types import Transition

TINY = {
    "loop.num_envs": 4,
    "loop.updates": 1,
    "loop.random_steps": 100,
    "loop.replay_size": 1_500,
    "loop.log_every": 400,
    "loop.eval_every": 1_200,
    "loop.eval_episodes": 2,
    "agent.actor_width": 16,
    "agent.critic_width": 16,
    "agent.batch_size": 16,
    "reward.width": 8,
    "reward.batch_size": 64,
    "reward.td.width": 8,
    "reward.td.batch_size": 16,
}
TINY_PIXELS = {
    **{name: value for name, value in TINY.items() if name.startswith("loop")},
    "loop.num_envs": 2,
    "loop.random_steps": 200,
    "pixels.size": 8,
    "pixels.action_repeat": 20,
    "agent.channels": "4,4",
    "agent.trunk_width": 4,
    "agent.head_widths": "8",
    "agent.batch_size": 8,
    "reward.batch_size": 8,
}
# Long enough for the replay buffer to wrap.
TINY_RUN = {"task": "cartpole_swingup", "steps": 2_400, "seed": 3, "overrides": TINY}
TINY_FLAGS = ["--task=cartpole_swingup", "--seed=3", *(f"--set={key}={value}" for key, value in TINY.items())]


def command(*arguments, **options):
    """Runs the command line in a new process."""
    argv = [sys.executable, "-m", "jaxgac", *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, check=False, **options)


def on_both_backends(tasks, always_on_mjx):
    """Test cases. MJX compiles for so long that on other tasks it is left to `-m exhaustive`."""
    rarely = {task: () if task in always_on_mjx else pytest.mark.exhaustive for task in tasks}
    return [(task, "native") for task in tasks] + [pytest.param(x, "mjx", marks=rarely[x]) for x in tasks]


def with_devices(count):
    """The environment of a process that has so many CPU devices."""
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={count}"
    return os.environ | {"XLA_FLAGS": flags}


def counter_task(episode_length=5):
    """A puck that glides one metre a step. Its observation is how far it has come, and where it started."""
    model = mujoco.MjModel.from_xml_string("""
        <mujoco>
          <option timestep="0.25" gravity="0 0 0"/>
          <worldbody>
            <body>
              <joint name="x" type="slide" axis="1 0 0"/>
              <joint name="y" type="slide" axis="0 1 0"/>
              <geom size="0.1" contype="0" conaffinity="0"/>
            </body>
          </worldbody>
          <actuator>
            <motor joint="x" gear="0" ctrlrange="-2 2"/>
            <motor joint="y" gear="0" ctrlrange="-1 1.1"/>
          </actuator>
        </mujoco>""")
    return Task(
        model,
        start=lambda key: (jnp.array([0, jax.random.uniform(key)]), jnp.array([1.0, 0.0])),
        observe=lambda physics: {"distance": physics.qpos[0], "lane": physics.qpos[1]},
        reward=lambda physics, action: action[0],
        substeps=4,
        episode_length=episode_length,
    )


class Counter(gymnasium.Env):
    """Counts five steps in a random lane. An action near the top ends the episode early."""

    observation_space = gymnasium.spaces.Dict(
        [(name, gymnasium.spaces.Box(0, 5, ())) for name in ("steps", "lane")]
    )
    action_space = gymnasium.spaces.Box(-1, 3, (1,))
    _max_episode_steps = 5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = {"lane": self.np_random.random(), "steps": 0}
        return self.state, {}

    def step(self, action):
        self.state = self.state | {"steps": self.state["steps"] + 1}
        done = self.state["steps"] == 5
        return self.state, 1.0, action[0] > 2.9, done, {"is_success": done}


def transitions(observation, next_observation, action=None, *, terminated=None, truncated=None, step=None):
    size = len(observation)
    return Transition(
        observation=np.asarray(observation, np.float32).reshape(size, -1),
        action=np.asarray(np.zeros(size) if action is None else action, np.float32).reshape(size, -1),
        reward=None,
        next_observation=np.asarray(next_observation, np.float32).reshape(size, -1),
        terminated=np.asarray(np.zeros(size) if terminated is None else terminated, bool),
        truncated=np.asarray(np.zeros(size) if truncated is None else truncated, bool),
        step=np.asarray(np.arange(size) if step is None else step, np.int32),
    )


def relative_error(estimate, exact):
    estimate, exact = ravel_pytree(estimate)[0], ravel_pytree(exact)[0]
    return np.linalg.norm(estimate - exact) / np.linalg.norm(exact)


def cosine(a, b):
    a, b = ravel_pytree(a)[0], ravel_pytree(b)[0]
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def assert_same_bits(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for (path, left), right in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_array_equal(left, right, err_msg=jax.tree_util.keystr(path), strict=True)
